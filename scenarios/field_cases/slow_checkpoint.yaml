# After NVIDIA-NeMo/Automodel#2748.
description: Rank 0 writes a checkpoint for longer than the others will wait.
ranks: 8
timeout: 60s
steps:
  - {compute: 98s, only: 0}  # The checkpoint.
  - barrier
expect: {finding: late_rank, culprits: [0]}
