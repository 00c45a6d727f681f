"""Rank 1 has one batch more than rank 0."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
model = DistributedDataParallel(torch.nn.Linear(4, 1))
for batch in torch.randn(5 + dist.get_rank(), 8, 4):
    model(batch).sum().backward()
dist.destroy_process_group()
