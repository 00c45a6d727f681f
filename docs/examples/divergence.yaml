ranks: 4
steps:
  - tensor: {name: weights, shape: [4], fill: 1}
  - {fill: {tensor: weights, value: 0.5}, only: 2}
  - check: {tensor: weights, replicated: true}
