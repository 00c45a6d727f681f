# After NVIDIA/nccl#596.
description: One bit flips in what rank 2 receives from rank 1.
ranks: 4
faults:
  - corrupt: {from: 1, to: 2}
workload: corrupted_link
expect: {finding: corruption, culprits: [1, 2]}
