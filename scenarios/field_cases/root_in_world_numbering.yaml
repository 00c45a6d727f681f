# After flashinfer-ai/flashinfer#3418, in its nearest form: roots here are group ranks.
description: A root is given as a world rank, and the error is swallowed.
ranks: 4
workload: root_in_world_numbering
expect: {finding: usage, culprits: [2, 3]}
