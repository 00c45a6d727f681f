# After pytorch/pytorch#36530.
description: Rank 1 has no samples, and its normalisation throws before the all_gather.
ranks: 3
workload: batch_norm_on_empty_rank
expect: {finding: exception, culprits: [1]}
