# After NVIDIA/nccl#422.
description: In int8, 120 + 100 is -36.
ranks: 2
steps:
  - {tensor: {name: count, dtype: int8, values: [120]}, only: 0}
  - {tensor: {name: count, dtype: int8, values: [100]}, only: 1}
  - all_reduce: {tensor: count}
  - check: {tensor: count, equals: -36}
expect: {finding: overflow, culprits: []}
