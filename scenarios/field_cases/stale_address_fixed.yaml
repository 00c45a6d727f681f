description: Each attempt has a key of its own.
ranks: 2
restarts: 1
faults:
  - crash: {rank: 1, at: 5s}
workload: {name: stale_address, fixed: true}
