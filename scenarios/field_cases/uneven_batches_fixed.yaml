description: A rank that has run out of batches contributes zeros.
ranks: 2
steps:
  - tensor: {name: grad, shape: [16]}
  - repeat: 5
    steps:
      - fill: {tensor: grad, value: 1}
      - all_reduce: {tensor: grad}
  - {fill: {tensor: grad, value: 0}, only: 0}
  - {fill: {tensor: grad, value: 1}, only: 1}
  - all_reduce: {tensor: grad}
  - check: {tensor: grad, equals: 1}
  - broadcast: {tensor: grad}
