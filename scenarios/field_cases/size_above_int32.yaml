# After facebookresearch/maskrcnn-benchmark#796, in its nearest form: sizes in calls have 64 bits.
description: Payload sizes are gathered as int32, and rank 0 has 2.4 GB.
ranks: 2
workload: size_above_int32
expect: {finding: usage, culprits: [0]}
