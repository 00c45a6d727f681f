description: Six experts on four ranks, and a router that loads them unevenly.
ranks: 4
workload: {name: moe, experts: 6}
