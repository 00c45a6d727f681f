description: The padding keeps the ranks in step, and is left out of the counts.
ranks: 4
workload: {name: padded_metric, fixed: true}
