# After pytorch/pytorch#55967.
description: A second barrier polls the same counter, which can never be 2 again.
ranks: 2
limits: {time: 5s}
workload: store_barrier_reused
expect: {finding: limit, culprits: [0, 1]}
