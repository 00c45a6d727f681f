# After pytorch/elastic#134.
description: Rank 2 dies in step 3, and nothing times out or recovers.
ranks: 3
timeout: none
faults:
  - crash: {rank: 2, during_call: 3}
workload: peer_killed
expect: {finding: rank_lost, culprits: [2]}
