# After pytorch/pytorch#38174.
description: Rank 1's extra batch meets rank 0's broadcast.
ranks: 2
steps:
  - tensor: {name: grad, shape: [16]}
  - repeat: 5
    steps:
      - fill: {tensor: grad, value: 1}
      - all_reduce: {tensor: grad}
  - {all_reduce: {tensor: grad}, only: 1}
  - broadcast: {tensor: grad}
expect: {finding: mismatch, culprits: [0, 1]}
