description: Rank 3 dies in the middle of its fourth all_reduce.
ranks: 8
timeout: 30s
steps:
  - tensor: {name: grad, dtype: bfloat16, shape: [1024], fill: rank}
  - repeat: 10
    steps:
      - compute: 5ms
      - all_reduce: {tensor: grad, op: avg}
faults:
  - crash: {rank: 3, during_call: 4}
expect: {finding: rank_lost, culprits: [3]}
