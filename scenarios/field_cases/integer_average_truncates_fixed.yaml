description: The counts are averaged as floats.
ranks: 16
steps:
  - {tensor: {name: count, dtype: float32, values: [3]}, only: 0-11}
  - {tensor: {name: count, dtype: float32, values: [2]}, only: 12-15}
  - all_reduce: {tensor: count, op: avg}
  - check: {tensor: count, equals: 2.75}
