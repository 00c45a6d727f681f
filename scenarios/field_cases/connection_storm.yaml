# After pytorch/pytorch#10268.
description: All ranks connect to rank 0 at once, and its backlog is 64.
ranks: 128
cluster: {overflow: refuse}
workload: connection_storm
expect: {finding: network, culprits: [0]}
