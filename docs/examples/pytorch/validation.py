import os

import torch
import torch.distributed as dist
from torch import nn

gpu = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
dist.init_process_group("nccl")
layers = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8)).cuda()
model = nn.parallel.DistributedDataParallel(layers, device_ids=[gpu])

for _ in range(3):
    model(torch.randn(32, 16).cuda()).square().mean().backward()
if dist.get_rank() == 0:
    with torch.no_grad():
        model.eval()(torch.randn(32, 16).cuda())  # Validates, and broadcasts DDP's buffers.
dist.barrier()
dist.destroy_process_group()
