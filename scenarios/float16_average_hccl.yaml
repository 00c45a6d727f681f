description: HCCL sums before it divides, so an average that NCCL gets right overflows.
ranks: 2
numerics: hccl  # With nccl, the result is 40000.
expect: {finding: overflow}
steps:
  - tensor: {name: grad, dtype: float16, shape: [1], fill: 40000}
  - all_reduce: {tensor: grad, op: avg}
  - check: {tensor: grad, equals: inf}
  - output: grad
