# yaml-language-server: $schema=/usr/share/ranksim/scenario.schema.json
ranks: 4
steps: [barrier, barrier]
faults:
  - crash: {rank: 3, before_call: 2}
expect: {finding: rank_lost, culprits: 3}
