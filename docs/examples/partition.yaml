ranks: 8
timeout: 30s
steps: [barrier, barrier]
faults:
  - partition: {ranks: [6, 7], during_call: 2}
