# After meta-pytorch/torchrec#4149.
description: Without the sync the same order happens to finish, and is still an error.
ranks: 4
groups: {a: all, b: all}
steps:
  - tensor: {name: tokens, shape: [ranks], fill: rank}
  - tensor: {name: routed, shape: [ranks]}
  - tensor: {name: grad, shape: [8], fill: 1}
  - only: 0-2
    steps:
      - all_to_all: {input: tokens, output: routed, group: a, async: work}
      - all_reduce: {tensor: grad, group: b, async: work}
  - only: 3
    steps:
      - all_reduce: {tensor: grad, group: b, async: work}
      - all_to_all: {input: tokens, output: routed, group: a, async: work}
  - wait: work
expect: {finding: group_order, culprits: [3]}
