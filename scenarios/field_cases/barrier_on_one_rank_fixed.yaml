description: All ranks save, and only the write is left to rank 0.
ranks: 4
timeout: 30min
steps:
  - {compute: 2s, only: 0}
  - barrier  # The end of save().
  - barrier  # The end of training.
