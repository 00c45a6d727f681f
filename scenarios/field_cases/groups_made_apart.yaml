# After pytorch/pytorch#25390.
description: Each rank calls new_group for its own group only.
ranks: 4
workload: groups_made_apart
expect: {finding: mismatch, culprits: 0-3}
