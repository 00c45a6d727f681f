"""Reference vectors for mean_var and mean_std across ranks.

The oracle is PyTorch in float64 on the concatenation of every rank's input.
"""

import argparse
import json
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

Json = dict[str, Any]

DTYPES = {
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "float32": torch.float32,
    "float64": torch.float64,
}
# A mean so far from zero that E[x^2] - mean^2 loses a unit variance in that dtype.
OFFSETS = {"float16": 300.0, "bfloat16": 60.0, "float32": 3e4, "float64": 1e9}

ABOUT = (
    f"Oracle: PyTorch {torch.__version__}, float64, on all ranks' inputs concatenated along dim "
    "(and, for var, shifted by the first sample, which keeps the oracle accurate at large means). "
    "cases[]: name, dtype, dim (may be negative), keepdim, unbiased, eps, ranks[], then the "
    "expected count, out_shape, mean, var and std = sqrt(var + eps), not rounded to dtype. "
    "ranks[]: shape and x (exact in dtype); the rank's input is `repeat` copies of x joined along "
    "dim. grad_mean and grad_spread (out_shape) are that rank's upstream gradients. dx_var is the "
    "gradient of the sum over ranks of dot(grad_mean, mean) + dot(grad_spread, var) with respect "
    "to each copy of x; dx_std has std in place of var. Both are null where count is too small "
    "to define var. Tensors are flat and row-major, numbers are round-trip float64 decimals, and "
    'non-finite values are the strings "nan", "inf" and "-inf".'
)


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    blocks: Sequence[torch.Tensor]
    repeats: Sequence[int] | None = None
    dim: int = 0
    keepdim: bool = False
    unbiased: bool = True
    eps: float = 1e-8


def encode(tensor: torch.Tensor) -> list[float | str]:
    return [v if math.isfinite(v) else str(v) for v in tensor.detach().flatten().tolist()]


def normal(rng: random.Random, shape: Sequence[int], mean: float, std: float) -> torch.Tensor:
    values = [rng.gauss(mean, std) for _ in range(math.prod(shape))]
    return torch.tensor(values, dtype=torch.float64).reshape(shape)


def upstream_gradient(rng: random.Random, shape: Sequence[int]) -> torch.Tensor:
    """Multiples of 1/8, which every dtype holds exactly."""
    values = [rng.randint(-16, 16) / 8 for _ in range(math.prod(shape))]
    return torch.tensor(values, dtype=torch.float64).reshape(shape)


def literal(name: str, dtype: str, *ranks: Sequence[float], **options: Any) -> Case:
    return Case(name, dtype, [torch.tensor(r, dtype=torch.float64) for r in ranks], **options)


def hard_cases() -> Iterator[Case]:
    """Inputs on which E[x^2] - mean^2 fails, and the undefined results."""
    yield literal("square_overflow", "float16", [300, 302], [304, 306])
    yield literal("sum_overflow", "float16", [9, 11], [9, 11], repeats=[200, 200])
    yield literal("eps_underflow", "float16", [1, 1], [1, 1])
    yield literal("cancellation", "bfloat16", [100, 101], [102, 103])
    yield literal("negative_variance", "bfloat16", [17, 17], [17, 18])
    yield literal("negative_variance", "float32", [4097, 4097], [4097, 4098])
    yield literal("square_overflow", "float32", [2.0**64] * 2, [2.0**64] * 2)
    yield literal("narrowed_to_float32", "float64", [10000, 10001], [10002, 10003])
    yield literal("cancellation", "float64", [1e9, 1e9 + 1], [1e9 + 2, 1e9 + 3])
    yield literal("empty_rank", "float32", [1, 2, 3], [])
    yield literal("unequal_counts", "float32", [1, 2, 3], [10])
    yield literal("count_over_2_24", "float32", [1], [3], repeats=[2**24, 1])
    yield literal("one_sample_each", "float32", [1], [3])
    yield literal("one_sample_unbiased", "float32", [5])
    yield literal("one_sample_biased", "float32", [], [5], unbiased=False)
    yield literal("no_samples", "float32", [], [])
    yield literal("nan_input", "float32", [1, math.nan], [2, 3])


def random_cases(rng: random.Random, dtype: str) -> Iterator[Case]:
    def size() -> int:
        return rng.randint(2, 4)

    def counts(world: int) -> list[int]:
        return [rng.randint(1, 6) for _ in range(world)]

    def blocks(
        lengths: Sequence[int],
        before: Sequence[int] = (),
        after: Sequence[int] = (),
        mean: float = 0.5,
        std: float = 1.0,
    ) -> list[torch.Tensor]:
        return [normal(rng, [*before, n, *after], mean, std) for n in lengths]

    features = [size()]
    offset = OFFSETS[dtype]
    yield Case("one_rank", dtype, blocks([size() + 3], after=features))
    yield Case("equal", dtype, blocks([size()] * size(), after=features))
    yield Case("uneven", dtype, blocks([7, *counts(size())], after=features), unbiased=False)
    yield Case("empty_ranks", dtype, blocks([0, size(), 0, *counts(2), 0], after=features))
    yield Case("middle_dim", dtype, blocks([*counts(2), 0], [2], features), dim=1, keepdim=True)
    yield Case("last_dim", dtype, blocks(counts(3), [2, size()]), dim=-1, eps=1e-3)
    yield Case("many_ranks", dtype, blocks([rng.randint(0, 2) for _ in range(rng.randint(9, 17))]))
    yield Case("large_mean", dtype, blocks(counts(size() + 1), after=features, mean=offset))
    yield Case("constant", dtype, blocks(counts(3), mean=rng.uniform(1, 100), std=0.0))
    apart = [normal(rng, [n, *features], 20.0 * rank, 0.1) for rank, n in enumerate(counts(4))]
    yield Case("rank_means_apart", dtype, apart)
    repeats = [rng.randint(1000, 20000) for _ in range(3)]
    yield Case("long", dtype, blocks(counts(3), after=[2], mean=10.0), repeats=repeats)


def solve(case: Case, rng: random.Random) -> Json:
    blocks = [block.to(DTYPES[case.dtype]).double() for block in case.blocks]
    repeats = case.repeats or [1] * len(blocks)
    dim = case.dim % blocks[0].dim()
    inputs = [
        block.repeat([repeat if d == dim else 1 for d in range(block.dim())])
        for block, repeat in zip(blocks, repeats, strict=True)
    ]
    whole = torch.cat(inputs, dim).requires_grad_()
    count = whole.size(dim)
    defined = count > int(case.unbiased)

    mean = whole.mean(dim, keepdim=case.keepdim)
    var = torch.full_like(mean, math.nan)
    if defined:
        # Unshifted, torch's float64 variance is itself off by up to 1e-7 when the mean is 1e9.
        shifted = whole - whole.detach().narrow(dim, 0, 1)
        var = shifted.var(dim, correction=int(case.unbiased), keepdim=case.keepdim)
    std = (var + case.eps).sqrt()
    grad_means = [upstream_gradient(rng, mean.shape) for _ in blocks]
    grad_spreads = [upstream_gradient(rng, mean.shape) for _ in blocks]

    def input_gradients(spread: torch.Tensor) -> Sequence[list[float | str] | None]:
        if not defined:
            return [None] * len(blocks)
        loss = (sum(grad_means) * mean + sum(grad_spreads) * spread).sum()
        (gradient,) = torch.autograd.grad(loss, whole, retain_graph=True)
        parts = gradient.split([x.size(dim) for x in inputs], dim)
        return [
            encode(p.narrow(dim, 0, block.size(dim)))
            for p, block in zip(parts, blocks, strict=True)
        ]

    dx_var, dx_std = input_gradients(var), input_gradients(std)
    return {
        "name": f"{case.name}_{case.dtype}",
        "dtype": case.dtype,
        "dim": case.dim,
        "keepdim": case.keepdim,
        "unbiased": case.unbiased,
        "eps": case.eps,
        "ranks": [
            {
                "shape": list(block.shape),
                "repeat": repeats[rank],
                "x": encode(block),
                "grad_mean": encode(grad_means[rank]),
                "grad_spread": encode(grad_spreads[rank]),
                "dx_var": dx_var[rank],
                "dx_std": dx_std[rank],
            }
            for rank, block in enumerate(blocks)
        ],
        "count": count,
        "out_shape": list(mean.shape),
        "mean": encode(mean),
        "var": encode(var),
        "std": encode(std),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="draws both values and sizes")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".json"))
    args = parser.parse_args()

    torch.set_num_threads(1)  # The order of summation depends on the thread count.
    rng = random.Random(args.seed)
    cases = [*hard_cases(), *(case for dtype in DTYPES for case in random_cases(rng, dtype))]
    document = {"about": ABOUT, "seed": args.seed, "cases": [solve(case, rng) for case in cases]}
    args.out.write_text(json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n")


if __name__ == "__main__":
    main()
