description: Reductions that round, whose bits are the same on every backend.
ranks: 4
algorithm: ring
steps:
  - tensor: {name: sum, shape: [5000], fill: random}
  - all_reduce: {tensor: sum}
  - tensor: {name: average, dtype: bfloat16, shape: [5000], fill: random}
  - all_reduce: {tensor: average, op: avg}
  - tensor: {name: scaled, dtype: float16, shape: [333], fill: random}
  - all_reduce: {tensor: scaled, op: premul_sum, factor: 0.3}
  - tensor: {name: tiny, dtype: float8_e4m3, shape: [333], fill: random}
  - reduce: {tensor: tiny, root: 0}
  - tensor: {name: blocks, dtype: bfloat16, shape: [ranks, 100], fill: random}
  - tensor: {name: block, dtype: bfloat16, shape: [100]}
  - reduce_scatter: {input: blocks, output: block, op: avg}
  - output: sum
  - output: average
  - output: scaled
  - output: tiny
  - output: block
