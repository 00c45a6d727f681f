"""Rank 0 holds its loss in bfloat16."""

import torch
import torch.distributed as dist

dist.init_process_group()
loss = torch.tensor([0.1], dtype=torch.bfloat16 if dist.get_rank() == 0 else torch.float32)
dist.all_reduce(loss)
