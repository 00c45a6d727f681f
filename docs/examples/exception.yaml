ranks: 3
workload: empty_batch
