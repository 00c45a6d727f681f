"""Trains one model in each parallel way, on GPUs if there are any, and saves its parameters."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def make_model(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 7)).to(DEVICE)


def make_transformer(seed):
    torch.manual_seed(seed)
    layer = nn.TransformerEncoderLayer(12, 2, 32, dropout=0)
    return nn.Sequential(layer, nn.Linear(12, 7)).to(DEVICE)


def flat(model):
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    return torch.cat([p.detach().flatten() for p in whole])


def train(model, data_rank):
    before = flat(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    data = torch.Generator().manual_seed(100 + data_rank)
    for _ in range(6):
        inputs, targets = torch.randn(8, 12, generator=data), torch.randn(8, 7, generator=data)
        nn.functional.mse_loss(model(inputs.to(DEVICE)), targets.to(DEVICE)).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert (flat(model) - before).abs().max() > 0.01
    return flat(model).cpu()


def main():
    gpus = [int(os.environ["LOCAL_RANK"])] if DEVICE == "cuda" else None
    if gpus:
        torch.cuda.set_device(gpus[0])
    dist.init_process_group("nccl" if gpus else "gloo")
    rank, results = dist.get_rank(), {}
    mesh = init_device_mesh(DEVICE, (dist.get_world_size(),))

    # DDP must bring the other ranks' models into line with rank 0's.
    for make in (make_model, make_transformer):
        model = DistributedDataParallel(make(rank), device_ids=gpus, bucket_cap_mb=0.001)
        results[f"ddp, {make.__name__}"] = train(model, rank)

    model = make_model(0)
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    results["fsdp2"] = train(model, rank)

    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    results["tensor_parallel"] = train(parallelize_module(make_model(0), mesh, plan), 0)

    torch.save((DEVICE, results), f"{sys.argv[1]}-{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
