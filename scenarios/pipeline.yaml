description: Four stages, on the one-forward-one-backward schedule.
ranks: 4
workload: {name: pipeline, layers: 4, microbatches: 8}
