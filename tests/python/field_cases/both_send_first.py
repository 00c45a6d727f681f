"""Both stages send before they receive."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
peer = 1 - dist.get_rank()
dist.send(torch.ones(1), peer)
dist.recv(torch.zeros(1), peer)
