"""Each rank takes what it sends for what it will receive."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
splits = [1, 3] if dist.get_rank() == 0 else [1, 1]
dist.all_to_all_single(torch.zeros(sum(splits)), torch.ones(sum(splits)), splits, splits)
