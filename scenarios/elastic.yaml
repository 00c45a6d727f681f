description: Rank 2 crashes, and the restarted job goes on from its checkpoint.
ranks: 4
timeout: 30s
restarts: 1
workload: {name: elastic, checkpoint_every: 3}
faults:
  - crash: {rank: 2, during_call: 150}
