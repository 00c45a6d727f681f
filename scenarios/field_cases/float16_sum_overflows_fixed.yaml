description: In float32, both the largest and the smallest gradient survive.
ranks: 4
steps:
  - tensor: {name: grad, dtype: float32, values: [20000, 5.9604644775390625e-8]}
  - all_reduce: {tensor: grad, op: avg}
  - check: {tensor: grad, equals: [20000, 5.9604644775390625e-8]}
