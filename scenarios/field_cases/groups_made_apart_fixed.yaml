description: Every rank makes both groups, in one order.
ranks: 4
workload: {name: groups_made_apart, fixed: true}
