# After pytorch/elastic#134.
description: Rank 2 freezes in step 3 with its sockets open, and nothing times out.
ranks: 3
timeout: none
faults:
  - hang: {rank: 2, during_call: 3}
workload: peer_killed
expect: {finding: rank_lost, culprits: [2]}
