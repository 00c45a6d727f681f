# After pytorch/pytorch#135712.
description: After a restart, rank 1 dials the address of the attempt before.
ranks: 2
restarts: 1
faults:
  - crash: {rank: 1, at: 5s}
workload: stale_address
expect: {finding: stale_key, culprits: [1]}
