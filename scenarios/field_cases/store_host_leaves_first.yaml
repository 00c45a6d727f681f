# After pytorch/pytorch#74931.
description: Rank 0 leaves with the store while others still read it. It is a race.
ranks: 3
store: rank0
seed: 4
steps:
  - store_set: {key: done/$rank}
  - store_get: {key: done/0}
  - store_get: {key: done/1}
  - store_get: {key: done/2}
expect: {finding: store_lost, culprits: [0]}
