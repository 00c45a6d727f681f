description: Rank 0 hosts the store, and saves a checkpoint while the others still read a key.
ranks: 16
store: rank0
steps:
  - tensor: {name: grad, shape: [4096], fill: rank}
  - store_set: {key: ready/$rank}
  - repeat: 20
    steps:
      - compute: 5ms
      - all_reduce: {tensor: grad, op: avg}
  - {compute: 50ms, only: 0}
  - store_get: {key: ready/0}
