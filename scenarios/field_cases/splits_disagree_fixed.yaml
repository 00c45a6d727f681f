description: The ranks exchange their counts first.
ranks: 2
steps:
  - {tensor: {name: sending, dtype: int64, values: [1, 3]}, only: 0}
  - {tensor: {name: sending, dtype: int64, values: [1, 1]}, only: 1}
  - tensor: {name: receiving, dtype: int64, shape: [2]}
  - all_to_all: {input: sending, output: receiving}
  - only: 0
    steps:
      - check: {tensor: receiving, equals: [1, 1]}
      - tensor: {name: out, shape: [4], fill: rank}
      - tensor: {name: in, shape: [2]}
      - all_to_all: {input: out, output: in, input_splits: [1, 3], output_splits: [1, 1]}
  - only: 1
    steps:
      - check: {tensor: receiving, equals: [3, 1]}
      - tensor: {name: out, shape: [2], fill: rank}
      - tensor: {name: in, shape: [4]}
      - all_to_all: {input: out, output: in, input_splits: [1, 1], output_splits: [3, 1]}
      - check: {tensor: in, equals: [0, 0, 0, 1]}
