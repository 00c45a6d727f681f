# After pytorch/pytorch#25162.
description: Ten samples do not divide over four ranks, so the accuracy is 4 of 12 and not 2 of 10.
ranks: 4
workload: padded_metric
expect: {finding: sampler, culprits: [2, 3]}
