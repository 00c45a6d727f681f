# After Lightning-AI/pytorch-lightning#21859.
description: An average of int64 counts gives 2 for 2.75.
ranks: 16
steps:
  - {tensor: {name: count, dtype: int64, values: [3]}, only: 0-11}
  - {tensor: {name: count, dtype: int64, values: [2]}, only: 12-15}
  - all_reduce: {tensor: count, op: avg}
  - check: {tensor: count, equals: 2}
expect: {finding: precision, culprits: []}
