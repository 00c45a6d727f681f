# After NVIDIA/nccl#1417.
description: The others pass 80 times as much as rank 0. NCCL hangs.
ranks: 8
steps:
  - {tensor: {name: x, shape: [409600], meta: true}, only: 0}
  - {tensor: {name: x, shape: [32_768_000], meta: true}, only: 1-7}
  - all_reduce: {tensor: x}
expect: {finding: mismatch, culprits: [0]}
