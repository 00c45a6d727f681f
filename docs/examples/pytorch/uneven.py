import torch
import torch.distributed as dist

dist.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
for batch in torch.randn(29, 4)[dist.get_rank() :: dist.get_world_size()].split(7):
    model(batch).sum().backward()
dist.destroy_process_group()
