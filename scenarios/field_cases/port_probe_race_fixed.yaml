description: Each job keeps the socket that it was given.
ranks: 4
workload: {name: port_probe_race, fixed: true}
