description: All reduce in float32.
ranks: 3
steps:
  - tensor: {name: x, dtype: float32, values: [0.1]}
  - all_reduce: {tensor: x}
  - check: {tensor: x, equals: 0.3, tolerance: 1e-6}
