ranks: 3
steps:
  - {tensor: {name: grad, label: fc1, shape: [4]}, only: 0-1}
  - {tensor: {name: grad, label: fc2, shape: [4]}, only: 2}
  - all_reduce: {tensor: grad}
