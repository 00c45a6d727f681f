description: The ranks agree on the largest count, and pad to it.
ranks: 8
steps:
  - {tensor: {name: count, dtype: int64, values: [409600]}, only: 0}
  - {tensor: {name: count, dtype: int64, values: [409598]}, only: 1-7}
  - all_reduce: {tensor: count, op: max}
  - check: {tensor: count, equals: 409600}
  - tensor: {name: x, shape: [409600], meta: true}
  - all_reduce: {tensor: x}
