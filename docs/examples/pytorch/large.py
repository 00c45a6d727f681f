import torch
import torch.distributed as dist

dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(65536, 65536, device="cuda"))
loss = model(torch.randn(1024, 65536, device="cuda")).square().mean()
loss.backward()
assert loss.isfinite()
dist.destroy_process_group()
