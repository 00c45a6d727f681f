"""src is a global rank, but is meant as a place in the group. The error is swallowed."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
groups = [dist.new_group([0, 1]), dist.new_group([2, 3])]
try:
    dist.broadcast(torch.ones(1), src=0, group=groups[dist.get_rank() // 2])
except Exception:
    pass
