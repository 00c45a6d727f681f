description: CAME on a mesh of data by model ranks, 4 by 2 here, whose replicas share the state.
ranks: 8
workload: {name: sharded_came, opt_shard: -1, hidden: 15, weight_decay: 0.01}
