"""Reference vectors for CAME: unsharded float64 trajectories, and rank groups for sharded ones.

The update follows Algorithm 2 of Luo et al., "CAME: Confidence-guided Adaptive Memory Efficient
Optimization" (ACL 2023), in the paper's own form, with row and column sums.
"""

import argparse
import json
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Json = dict[str, Any]

STEPS = 5

ABOUT = (
    f"Oracle: Algorithm 2 of the CAME paper, written in NumPy {np.__version__}, float64. cases[]: "
    f"name, shape, options, initial, grads[{STEPS}] (inputs are exact in float32) and "
    f"params[{STEPS}], the whole parameter after each step; tensors are flat and row-major, "
    "numbers are round-trip float64 decimals. A non-null options.decay_rate replaces beta2 by "
    "1 - t^-decay_rate. Any sharding of a case must give the same params. layouts[]: shape, "
    "device_matrix (row-major over ranks 0..W-1), tensor_map (entry k counts device axes from the "
    "right, -1 is not split), opt_shard (group size, 1 is off, -1 is all replicas) and ranks[]. "
    "ranks[]: coords, slice ([begin, end) per dimension; earlier parts take the remainder), and "
    "ascending rank lists: along_dim (per tensor dimension, without the optimizer shard), "
    "replicas, opt_group, row_mean (means 1 and 5), col_mean (means 2, 3, 6 and 7; both null "
    "below 2-D), rms (mean 4) and mindspore_rms (the list MindSpore's handler picks for mean 4, "
    "worked out from its source, for comparison only)."
)


@dataclass(frozen=True)
class Options:
    lr: float
    beta1: float = 0.9
    beta2: float = 0.999
    beta3: float = 0.9999
    eps1: float = 1e-30
    eps2: float = 1e-16
    clip_threshold: float = 1.0
    weight_decay: float = 0.0
    decay_rate: float | None = None


def blend(old: Array | float, new: Array, beta: float) -> Array:
    return beta * old + (1 - beta) * new


class RankOneAverage:
    """A moving average of non-negative matrices, stored as row and column sums only."""

    def __init__(self) -> None:
        self.rows: Array | float = 0.0
        self.cols: Array | float = 0.0

    def add(self, sample: Array, beta: float) -> Array:
        self.rows = rows = blend(self.rows, sample.sum(-1, keepdims=True), beta)
        self.cols = cols = blend(self.cols, sample.sum(-2, keepdims=True), beta)
        return rows * cols / rows.sum(-2, keepdims=True)


def trajectory(theta: Array, grads: Sequence[Array], o: Options) -> Iterator[Array]:
    factored = theta.ndim >= 2
    squares, instability = RankOneAverage(), RankOneAverage()
    v = m = np.zeros_like(theta)
    for t, g in enumerate(grads, start=1):
        beta2 = o.beta2 if o.decay_rate is None else 1 - t**-o.decay_rate
        sample = g * g + o.eps1
        v = squares.add(sample, beta2) if factored else blend(v, sample, beta2)
        u = g / np.sqrt(v)
        u = u / max(1.0, math.sqrt(np.mean(u * u)) / o.clip_threshold)
        m = blend(m, u, o.beta1)
        step = m / np.sqrt(instability.add((u - m) ** 2 + o.eps2, o.beta3)) if factored else m
        theta = theta * (1 - o.lr * o.weight_decay) - o.lr * step
        yield theta


def draw(rng: random.Random, shape: Sequence[int]) -> Array:
    """Multiples of 1/256: exact in float32 and short in decimal."""
    values = [round(rng.gauss(0, 256)) / 256 for _ in range(math.prod(shape))]
    return np.array(values).reshape(shape)


def solve(rng: random.Random, name: str, shape: Sequence[int], options: Options, kind: str) -> Json:
    initial = draw(rng, shape)
    grads = [draw(rng, shape) for _ in range(STEPS)]
    for t, g in enumerate(grads):
        if kind == "drifting":
            # Each index of the first dimension changes scale on its own, so shards differ in RMS.
            for i in range(shape[0]):
                g[i] *= 2.0 ** rng.randint(-3, 3)
        elif kind == "constant":
            g[...] = grads[0]
        elif kind == "zeros":
            g[0, :] = g[:, -1] = 0.0
            if t in (0, 3):
                g[...] = 0.0
    return {
        "name": name,
        "shape": list(shape),
        "options": asdict(options),
        "initial": initial.ravel().tolist(),
        "grads": [g.ravel().tolist() for g in grads],
        "params": [p.ravel().tolist() for p in trajectory(initial, grads, options)],
    }


def cases(rng: random.Random) -> Iterator[Json]:
    def even() -> int:
        return rng.choice((4, 8, 12))

    def odd() -> int:
        return rng.choice((3, 5, 7))

    default = Options(lr=2e-4)
    tuned = Options(lr=1e-2, beta1=0.8, beta2=0.95, beta3=0.995, weight_decay=0.1)
    scheduled = Options(lr=1e-3, beta3=0.99, decay_rate=0.8)
    unclipped = Options(lr=1e-3, clip_threshold=1e3)
    large_eps = Options(lr=1e-3, eps1=1e-2, eps2=1e-3, clip_threshold=0.5)
    table: list[tuple[str, list[int], Options, str]] = [
        ("scalar", [], default, "normal"),
        ("vector", [2 * even()], default, "drifting"),
        ("vector_uneven", [odd() + 8], tuned, "drifting"),
        ("vector_scheduled", [even()], scheduled, "drifting"),
        ("matrix", [8, even()], default, "drifting"),
        ("matrix_uneven", [odd() + 4, odd()], tuned, "drifting"),
        ("matrix_scheduled", [even(), even()], scheduled, "drifting"),
        ("matrix_unclipped", [even(), odd()], unclipped, "normal"),
        ("matrix_large_eps", [odd(), even()], large_eps, "normal"),
        ("matrix_no_momentum", [4, odd()], Options(lr=1e-9, beta1=0.0), "normal"),
        ("matrix_constant_grad", [even(), 4], tuned, "constant"),
        ("matrix_zero_grads", [even(), odd()], default, "zeros"),
        ("one_row", [1, even()], default, "normal"),
        ("one_column", [even(), 1], default, "drifting"),
        ("batched", [4, 4, even()], default, "drifting"),
        ("batched_uneven", [odd(), odd(), 3], tuned, "drifting"),
        ("convolution", [4, rng.randint(2, 4), 3, 3], scheduled, "drifting"),
    ]
    return (solve(rng, *row) for row in table)


def cut(begin: int, end: int, parts: int, index: int) -> tuple[int, int]:
    base, extra = divmod(end - begin, parts)
    start = begin + index * base + min(index, extra)
    return start, start + base + (index < extra)


@dataclass(frozen=True)
class Layout:
    shape: Sequence[int]
    device_matrix: Sequence[int]
    tensor_map: Sequence[int]
    opt_shard: int = 1

    def coords(self, rank: int) -> list[int]:
        return [int(c) for c in np.unravel_index(rank, self.device_matrix)]

    def axes(self, dims: Iterable[int]) -> set[int]:
        """The device axes, counted from the left, that split these tensor dimensions."""
        last = len(self.device_matrix) - 1
        return {last - self.tensor_map[d] for d in dims if self.tensor_map[d] >= 0}

    def varying(self, rank: int, axes: set[int]) -> list[int]:
        """The ranks whose coordinates differ from this rank's on the given axes only."""
        grid = np.arange(math.prod(self.device_matrix)).reshape(self.device_matrix)
        index = tuple(slice(None) if a in axes else c for a, c in enumerate(self.coords(rank)))
        return [int(r) for r in np.ravel(grid[index])]

    def replicas(self, rank: int) -> list[int]:
        unused = set(range(len(self.device_matrix))) - self.axes(range(len(self.shape)))
        return self.varying(rank, unused)

    def opt_group(self, rank: int) -> list[int]:
        replicas = self.replicas(rank)
        size = len(replicas) if self.opt_shard == -1 else self.opt_shard
        first = replicas.index(rank) // size * size
        return replicas[first : first + size]

    def group(self, rank: int, dims: Sequence[int]) -> list[int]:
        """The ranks that take part in a reduction over these tensor dimensions."""
        ranks = self.varying(rank, self.axes(dims))
        return sorted(q for r in ranks for q in self.opt_group(r)) if 0 in dims else ranks

    def bounds(self, rank: int) -> list[tuple[int, int]]:
        result = []
        for dim, length in enumerate(self.shape):
            peers = self.varying(rank, self.axes([dim]))
            result.append(cut(0, length, len(peers), peers.index(rank)))
        peers = self.opt_group(rank)
        result[0] = cut(*result[0], len(peers), peers.index(rank))
        return result

    def describe(self, rank: int) -> Json:
        dims = range(len(self.shape))
        factored = len(dims) >= 2
        return {
            "coords": self.coords(rank),
            "slice": self.bounds(rank),
            "along_dim": [self.varying(rank, self.axes([d])) for d in dims],
            "replicas": self.replicas(rank),
            "opt_group": self.opt_group(rank),
            "row_mean": self.group(rank, [dims[-1]]) if factored else None,
            "col_mean": self.group(rank, [dims[-2]]) if factored else None,
            "rms": self.group(rank, dims),
            "mindspore_rms": self.group(rank, dims[-2:]),
        }


def random_layout(rng: random.Random, ndim: int) -> Layout:
    matrix = [rng.randint(2, 3), rng.choice((1, 2, 4)), rng.randint(1, 3)]
    rng.shuffle(matrix)
    tensor_map = rng.sample([-1, -1, 0, 1, 2], ndim)
    replicas = math.prod(n for k, n in enumerate(reversed(matrix)) if k not in tensor_map)
    opt_shard = rng.choice([-1, *(k for k in range(1, replicas + 1) if replicas % k == 0)])
    return Layout([rng.randint(3, 13) for _ in range(ndim)], matrix, tensor_map, opt_shard)


def layouts(rng: random.Random) -> Iterator[Json]:
    fixed = [
        Layout([8, 6], [4, 2, 2], [1, 0], 2),
        Layout([8, 8], [2, 4], [1, 0]),
        Layout([8, 8], [2, 4], [0, 1]),
        Layout([8, 4], [4], [-1, -1]),
        Layout([8, 4], [4, 2], [-1, 0], -1),
        Layout([16], [2, 4], [0], -1),
        Layout([7, 5], [3, 2], [1, 0]),
        Layout([3, 5], [4], [0, -1]),
        Layout([4, 4, 4], [2, 2, 2], [2, 1, 0]),
        Layout([4, 4, 4], [2, 2], [-1, -1, 0], 2),
    ]
    for layout in [*fixed, *(random_layout(rng, n) for n in (1, 1, 2, 2, 2, 2, 3, 3, 3, 4))]:
        world = math.prod(layout.device_matrix)
        yield {**asdict(layout), "ranks": [layout.describe(rank) for rank in range(world)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="draws both values and sizes")
    parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".json"))
    args = parser.parse_args()

    rng = random.Random(args.seed)
    document = {
        "about": ABOUT,
        "seed": args.seed,
        "cases": list(cases(rng)),
        "layouts": list(layouts(rng)),
    }
    args.out.write_text(json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n")


if __name__ == "__main__":
    main()
