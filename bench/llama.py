"""Trains a transformer of Llama 3 8B's shape with FSDP2 and tensor parallelism.

It is an ordinary script for torchrun, and knows nothing of ranksim.
"""

import argparse
import os
import time

import torch
import torch.distributed as dist
import torch.nn.functional as functional
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    loss_parallel,
    parallelize_module,
)

WIDTH, HIDDEN, HEAD, KEY_HEADS, VOCABULARY = 4096, 14336, 128, 8, 128256


def rotate(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[:, None]).flatten(-2).type_as(x)


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (
            nn.Linear(WIDTH, width, bias=False)
            for width in (WIDTH, KEY_HEADS * HEAD, KEY_HEADS * HEAD, WIDTH)
        )

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        query, key, value = (
            each(x).unflatten(-1, (-1, HEAD)) for each in (self.query, self.key, self.value)
        )
        heads = (each.transpose(1, 2) for each in (rotate(query, turns), rotate(key, turns), value))
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.attention, self.feed_forward = Attention(), FeedForward()
        self.attention_norm, self.feed_forward_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x), turns)
        return x + self.feed_forward(self.feed_forward_norm(x))


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(layers))
        self.norm, self.output = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        speeds = 500_000 ** -(torch.arange(0, HEAD, 2, device=tokens.device) / HEAD)
        angles = torch.arange(tokens.size(1), device=tokens.device)[:, None] * speeds
        x, turns = self.embedding(tokens), torch.polar(torch.ones_like(angles), angles)
        for block in self.blocks:
            x = block(x, turns)
        return self.output(self.norm(x))


def parallelize(model: Transformer, mesh: dist.DeviceMesh) -> None:
    by_token = Shard(1)
    ends = {
        "embedding": RowwiseParallel(input_layouts=Replicate(), output_layouts=by_token),
        "norm": SequenceParallel(),
        "output": ColwiseParallel(input_layouts=by_token, use_local_output=False),
    }
    parallelize_module(model, mesh["tp"], ends)
    policy = MixedPrecisionPolicy(torch.bfloat16, torch.float32, cast_forward_inputs=False)
    for block in model.blocks:
        plan = {
            "attention_norm": SequenceParallel(),
            "attention": PrepareModuleInput(
                input_layouts=(by_token, None), desired_input_layouts=(Replicate(), None)
            ),
            **{f"attention.{name}": ColwiseParallel() for name in ("query", "key", "value")},
            "attention.out": RowwiseParallel(output_layouts=by_token),
            "feed_forward_norm": SequenceParallel(),
            "feed_forward": PrepareModuleInput(
                input_layouts=by_token, desired_input_layouts=Replicate()
            ),
            **{f"feed_forward.{name}": ColwiseParallel() for name in ("gate", "up")},
            "feed_forward.down": RowwiseParallel(output_layouts=by_token),
        }
        parallelize_module(block, mesh["tp"], plan)
        fully_shard(block, mesh=mesh["dp"], mp_policy=policy)
    fully_shard(model, mesh=mesh["dp"], mp_policy=policy)


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--tensor-parallel", type=int, default=8)
    parser.add_argument("--hang", type=int, help="the rank that hangs in the last step")
    given = parser.parse_args(words)

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    shape = dist.get_world_size() // given.tensor_parallel, given.tensor_parallel
    mesh = init_device_mesh("cuda", shape, mesh_dim_names=("dp", "tp"))
    # The gradients' norm then takes one all_reduce, and not two.
    mesh._flatten()
    torch.manual_seed(0)
    with torch.device("meta"):
        model = Transformer(given.layers)
    parallelize(model, mesh)
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        (nn.init.ones_ if parameter.dim() == 1 else nn.init.normal_)(parameter)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    source = torch.Generator().manual_seed(mesh["dp"].get_local_rank())

    for step in range(1, given.steps + 1):
        tokens = torch.randint(VOCABULARY, (1, given.tokens + 1), generator=source).cuda()
        logits = model(tokens[:, :-1])
        if step == given.steps and dist.get_rank() == given.hang:
            time.sleep(24 * 3600)
        with loss_parallel():
            loss = functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        mean = loss.detach().to_local().float()
        dist.all_reduce(mean, dist.ReduceOp.AVG, mesh["dp"].get_group())
        if dist.get_rank() == 0:
            print(f"step {step}: loss {mean.item():.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
