# After NVIDIA/nccl#1417.
description: Rank 0 passes two elements more. NCCL gives it wrong sums, and no error.
ranks: 8
steps:
  - {tensor: {name: x, shape: [409600], fill: 1}, only: 0}
  - {tensor: {name: x, shape: [409598], fill: 1}, only: 1-7}
  - all_reduce: {tensor: x}
expect: {finding: mismatch, culprits: [0]}
