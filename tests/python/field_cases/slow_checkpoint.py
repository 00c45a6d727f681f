"""Rank 0 writes for longer than the others will wait."""

import time
from datetime import timedelta

import torch.distributed as dist

dist.init_process_group("nccl", timeout=timedelta(seconds=60))
if dist.get_rank() == 0:
    time.sleep(98)
dist.barrier()
