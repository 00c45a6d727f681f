ranks: 4
faults: [slow: {rank: 2, factor: 50}]
steps:
  - repeat: 20
    steps: [compute: 10ms, barrier]
