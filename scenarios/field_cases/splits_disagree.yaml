# After pytorch/pytorch#117486.
description: Each rank takes its send splits for its receive splits.
ranks: 2
steps:
  - only: 0
    steps:
      - tensor: {name: out, shape: [4], fill: rank}
      - tensor: {name: in, shape: [4]}
      - all_to_all: {input: out, output: in, input_splits: [1, 3], output_splits: [1, 3]}
  - only: 1
    steps:
      - tensor: {name: out, shape: [2], fill: rank}
      - tensor: {name: in, shape: [2]}
      - all_to_all: {input: out, output: in, input_splits: [1, 1], output_splits: [1, 1]}
expect: {finding: mismatch, culprits: [0, 1]}
