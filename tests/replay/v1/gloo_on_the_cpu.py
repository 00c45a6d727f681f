"""It would take another course with GPUs, and with Gloo's tags."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
values = torch.ones(2 + torch.cuda.device_count())
(dist.send, dist.recv)[rank](values, 1 - rank, tag=rank)
if rank == 0:
    dist.all_reduce(values)
