# After horovod/horovod#1699.
description: Four float16 gradients of 20000 are summed, to be divided afterwards.
ranks: 4
steps:
  - tensor: {name: grad, dtype: float16, values: [20000]}
  - all_reduce: {tensor: grad}
expect: {finding: overflow, culprits: []}
