description: CAME on a mesh of 4 data by 2 model ranks, with each block's state shared by 2 ranks.
ranks: 8
workload: {name: sharded_came, model_parallel: 2, opt_shard: 2, hidden: 15, weight_decay: 0.01}
