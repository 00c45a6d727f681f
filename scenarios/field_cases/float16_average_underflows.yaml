# After horovod/horovod#1699.
description: Dividing first saves 20000, but turns 2^-24 into 0.
ranks: 4
steps:
  - tensor: {name: grad, dtype: float16, values: [20000, 5.9604644775390625e-8]}
  - all_reduce: {tensor: grad, op: avg}
expect: {finding: precision, culprits: []}
