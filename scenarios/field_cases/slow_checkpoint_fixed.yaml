description: The barrier after the checkpoint has a timeout of its own.
ranks: 8
timeout: 60s
steps:
  - {compute: 98s, only: 0}  # The checkpoint.
  - barrier: {timeout: 30min}
