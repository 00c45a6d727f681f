"""A hand-written batch norm throws on the rank that has no samples."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
batch = torch.tensor([[1.0, 3.0], [], [5.0, 7.0]][dist.get_rank()])
mean = batch.reshape(len(batch), -1).mean(0)
dist.all_gather([torch.zeros(1) for _ in range(dist.get_world_size())], mean)
