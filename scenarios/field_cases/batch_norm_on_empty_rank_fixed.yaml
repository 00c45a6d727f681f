description: The empty rank joins with a count of 0.
ranks: 3
workload: {name: batch_norm_on_empty_rank, fixed: true}
