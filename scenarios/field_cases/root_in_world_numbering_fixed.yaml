description: The root is given as a rank within the group.
ranks: 4
workload: {name: root_in_world_numbering, fixed: true}
