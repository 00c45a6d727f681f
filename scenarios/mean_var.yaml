description: Statistics over uneven and empty ranks, of float16 values whose squares would overflow.
ranks: 3
steps:
  - tensor: {name: x, dtype: float16, values: [300, 302, 304]}
    only: 0
  - tensor: {name: x, dtype: float16, shape: [0]}
    only: 1
  - tensor: {name: x, dtype: float16, values: [306]}
    only: 2
  - mean_var: {tensor: x, dim: 0, mean: mean, var: var}
  - check: {tensor: mean, equals: 303}
  - check: {tensor: var, equals: 6.667}
  - output: var
