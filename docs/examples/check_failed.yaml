ranks: 4
steps:
  - tensor: {name: grad, shape: [4], fill: 1}
  - all_reduce: {tensor: grad}
  - check: {tensor: grad, equals: 1}
