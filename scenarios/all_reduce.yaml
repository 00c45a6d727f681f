description: Eight ranks average a bfloat16 gradient, ten times over.
ranks: 8
timeout: 30s
steps:
  - tensor: {name: grad, dtype: bfloat16, shape: [1024], fill: rank}
  - repeat: 10
    steps:
      - compute: 5ms
      - all_reduce: {tensor: grad, op: avg}
  - check: {tensor: grad, replicated: true}
  - output: grad
