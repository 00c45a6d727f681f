description: With no samples at all, the running statistics stay as they were.
ranks: 3
workload: {name: batch_norm_on_empty_rank, all_empty: true, fixed: true}
