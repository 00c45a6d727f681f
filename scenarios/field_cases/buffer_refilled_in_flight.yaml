# After deepspeedai/DeepSpeed#5606.
description: The next bucket is written before the last has been waited for.
ranks: 2
steps:
  - tensor: {name: bucket, label: bucket, shape: [4], fill: 1}
  - all_reduce: {tensor: bucket, async: reduced}
  - fill: {tensor: bucket, value: 5}
  - wait: reduced
expect: {finding: buffer_race, culprits: [0, 1]}
