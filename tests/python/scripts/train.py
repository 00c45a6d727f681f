"""Trains one model with DDP, FSDP2 and tensor parallelism, and saves the parameters of each."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel


def make_model(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 7))


def train(model, data_rank):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    data = torch.Generator().manual_seed(100 + data_rank)
    for _ in range(6):
        inputs, targets = torch.randn(8, 12, generator=data), torch.randn(8, 7, generator=data)
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        optimizer.zero_grad()
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    return torch.cat([p.detach().flatten() for p in whole])


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    results = {"initial": nn.utils.parameters_to_vector(make_model(0).parameters()).detach()}

    # DDP must bring the other ranks' models into line with rank 0's.
    results["ddp"] = train(DistributedDataParallel(make_model(rank), bucket_cap_mb=0.001), rank)

    model = make_model(0)
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    results["fsdp2"] = train(model, rank)

    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    results["tensor_parallel"] = train(parallelize_module(make_model(0), mesh, plan), 0)

    torch.save(results, f"{sys.argv[1]}-{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
