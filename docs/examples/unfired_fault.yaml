ranks: 2
steps: [barrier]
faults:
  - crash: {rank: 1, during_call: 3}
