"""The average fits in float16, but the sum does not."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
gradient = torch.full((4,), 20000, dtype=torch.float16)
dist.all_reduce(gradient)
gradient /= dist.get_world_size()
