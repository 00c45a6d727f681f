description: Calls time out, and the survivors regroup.
ranks: 3
timeout: 30s
faults:
  - crash: {rank: 2, during_call: 3}
workload: {name: peer_killed, fixed: true}
