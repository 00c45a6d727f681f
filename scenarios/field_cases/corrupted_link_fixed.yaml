description: The ranks compare checksums, and gather again.
ranks: 4
faults:
  - corrupt: {from: 1, to: 2}
workload: {name: corrupted_link, fixed: true}
