# After pytorch/pytorch#38174.
description: Rank 1 has one batch more than rank 0.
ranks: 2
steps:
  - tensor: {name: grad, shape: [16]}
  - repeat: 5
    steps:
      - fill: {tensor: grad, value: 1}
      - all_reduce: {tensor: grad}
  - {all_reduce: {tensor: grad}, only: 1}
expect: {finding: unmatched_call, culprits: [0, 1]}
