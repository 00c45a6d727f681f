description: The others say when they have read all, and rank 0 waits for that.
ranks: 3
store: rank0
steps:
  - store_set: {key: done/$rank}
  - store_get: {key: done/0}
  - store_get: {key: done/1}
  - store_get: {key: done/2}
  - {store_set: {key: read/$rank}, only: 1-2}
  - {store_wait: {key: [read/1, read/2]}, only: 0}
