"""A bucket is filled again while its all_reduce is in flight."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
bucket = torch.ones(4)
work = dist.all_reduce(bucket, async_op=True)
bucket.fill_(5)
work.wait()
