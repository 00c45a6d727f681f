"""Only rank 0 saves, and saving ends in a barrier."""

import torch.distributed as dist


def save():
    dist.barrier()  # inside save


dist.init_process_group("nccl")
if dist.get_rank() == 0:
    save()
dist.barrier()  # at the end
dist.destroy_process_group()
