# After NVIDIA/nccl#1026.
description: A ring rounds at every hop, so bfloat16 ones over 512 ranks add up to 256.
ranks: 512
algorithm: ring
steps:
  - tensor: {name: ones, dtype: bfloat16, shape: [4], fill: 1}
  - all_reduce: {tensor: ones}
  - check: {tensor: ones, equals: 256}
expect: {finding: precision, culprits: []}
