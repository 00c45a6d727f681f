"""Rank 0 reduces two elements more than the others."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
ones = torch.ones(409600 if dist.get_rank() == 0 else 409598)
dist.all_reduce(ones)
