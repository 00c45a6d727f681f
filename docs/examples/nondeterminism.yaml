ranks: 2
workload: leaked_global
checks: {add: nondeterminism}
