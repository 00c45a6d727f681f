description: A tree adds like to like, so the same sum comes out as 512.
ranks: 512
algorithm: tree
steps:
  - tensor: {name: ones, dtype: bfloat16, shape: [4], fill: 1}
  - all_reduce: {tensor: ones}
  - check: {tensor: ones, equals: 512}
