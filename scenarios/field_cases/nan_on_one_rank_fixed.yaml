description: All ranks skip the step if any has a bad loss.
ranks: 4
workload: {name: nan_on_one_rank, fixed: true}
