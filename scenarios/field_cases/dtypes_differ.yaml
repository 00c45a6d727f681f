# After pytorch/pytorch#150248.
description: Rank 0 holds bfloat16, and the others float32.
ranks: 3
steps:
  - {tensor: {name: x, dtype: bfloat16, values: [0.1]}, only: 0}
  - {tensor: {name: x, dtype: float32, values: [0.1]}, only: 1-2}
  - all_reduce: {tensor: x}
expect: {finding: mismatch, culprits: [0]}
