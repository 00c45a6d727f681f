"""Trains with DDP, with a checkpoint after each step, and resumes from the last if there is one."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("nccl")
rank, checkpoint = dist.get_rank(), Path(sys.argv[1])
torch.manual_seed(0)
model = DistributedDataParallel(torch.nn.Linear(6, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

first_step = 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first_step = saved["step"]
    print(f"rank {rank} resumes at step {first_step}")

for step in range(first_step, 10):
    inputs = torch.randn(8, 6, generator=torch.Generator().manual_seed(10 * step + rank))
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()
    if rank == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        torch.save(state, f"{checkpoint}.new")
        os.replace(f"{checkpoint}.new", checkpoint)
    dist.barrier()
dist.destroy_process_group()
