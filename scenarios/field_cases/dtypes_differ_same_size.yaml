# After pytorch/pytorch#150248.
description: bfloat16 meets float16, so even the byte counts agree.
ranks: 3
steps:
  - {tensor: {name: x, dtype: bfloat16, values: [0.1]}, only: 0}
  - {tensor: {name: x, dtype: float16, values: [0.1]}, only: 1-2}
  - all_reduce: {tensor: x}
expect: {finding: mismatch, culprits: [0]}
