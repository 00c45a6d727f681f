# After meta-pytorch/torchrec#4149.
description: Rank 3 takes two groups in the other order, with a device sync between them.
ranks: 4
groups: {a: all, b: all}
steps:
  - tensor: {name: tokens, shape: [ranks], fill: rank}
  - tensor: {name: routed, shape: [ranks]}
  - tensor: {name: grad, shape: [8], fill: 1}
  - only: 0-2
    steps:
      - all_to_all: {input: tokens, output: routed, group: a, async: work}
      - wait: work
      - all_reduce: {tensor: grad, group: b, async: work}
  - only: 3
    steps:
      - all_reduce: {tensor: grad, group: b, async: work}
      - wait: work
      - all_to_all: {input: tokens, output: routed, group: a, async: work}
  - wait: work
expect: {finding: deadlock, culprits: [3]}
