description: Each barrier has a key of its own.
ranks: 2
limits: {time: 5s}
workload: {name: store_barrier_reused, fixed: true}
