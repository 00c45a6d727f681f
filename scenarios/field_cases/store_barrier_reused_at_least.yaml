# After pytorch/pytorch#55967.
description: A barrier that waits for at least 2 lets a rank through before its peer has come.
ranks: 2
workload: {name: store_barrier_reused, at_least: true}
# Whichever rank comes back first is let through.
expect: {finding: stale_key}
