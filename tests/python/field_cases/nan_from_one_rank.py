"""Only rank 0 looks at its loss, and the NaN is on rank 2."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
for step in range(1, 5):
    gradient = torch.ones(4)
    if dist.get_rank() == 2 and step == 3:
        gradient[1] = float("nan")
    skip = gradient.isnan().any()
    dist.broadcast(skip, src=0)
    if not skip:
        dist.all_reduce(gradient)
