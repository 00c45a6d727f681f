# After ecmwf/WeatherGenerator#2724.
description: Only rank 0's loss decides whether to skip a step, and rank 2's is NaN.
ranks: 4
workload: nan_on_one_rank
expect: {finding: non_finite, culprits: [2]}
