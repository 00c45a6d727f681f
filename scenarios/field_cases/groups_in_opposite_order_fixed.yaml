description: All ranks take the groups in one order.
ranks: 4
groups: {a: all, b: all}
steps:
  - tensor: {name: tokens, shape: [ranks], fill: rank}
  - tensor: {name: routed, shape: [ranks]}
  - tensor: {name: grad, shape: [8], fill: 1}
  - all_to_all: {input: tokens, output: routed, group: a, async: work}
  - wait: work
  - all_reduce: {tensor: grad, group: b, async: work}
  - wait: work
