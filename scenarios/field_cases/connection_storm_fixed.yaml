description: The backlog is 1024.
ranks: 128
cluster: {overflow: refuse}
workload: {name: connection_storm, fixed: true}
