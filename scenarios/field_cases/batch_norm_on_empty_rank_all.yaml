# After pytorch/pytorch#36530.
description: No rank has samples, and all throw.
ranks: 3
workload: {name: batch_norm_on_empty_rank, all_empty: true}
expect: {finding: exception, culprits: [0, 1, 2]}
