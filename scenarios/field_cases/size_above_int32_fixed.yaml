description: The sizes are int64.
ranks: 2
workload: {name: size_above_int32, fixed: true}
