"""Each rank makes only the group that it is in."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
group = dist.new_group([0, 1] if dist.get_rank() < 2 else [2, 3])
dist.all_reduce(torch.ones(1), group=group)
