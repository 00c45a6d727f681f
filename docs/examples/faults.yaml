ranks: 8
timeout: 30s
cluster: {ranks_per_host: 4}
restarts: 1
steps:
  - tensor: {name: grad, shape: [1024]}
  - repeat: 10
    steps:
      - compute: 100ms
      - all_reduce: {tensor: grad}
faults:
  - slow: {rank: 5, factor: 3}
  - link: {between: [0, 4], loss: 10%, for: 2s}
  - partition: {ranks: 4-7, during_call: 2, for: 5s}
  - crash: {rank: 3, before_call: 6}
