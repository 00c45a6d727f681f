# After alan-turing-institute/autocast#386.
description: Only rank 0 saves, and saving ends in a barrier.
ranks: 4
timeout: 30min
steps:
  - only: 0
    steps:
      - compute: 2s
      - barrier  # The end of save().
  - barrier  # The end of training.
expect: {finding: unmatched_call, culprits: [0]}
