description: 16,384 ranks take a step with 2 GiB of gradients each. In the next, one GPU all but stops.
ranks: 16384
timeout: 60s
workload:
  name: meta_step
  tensor_parallel: 8
  pipeline_parallel: 16
  gradient_bytes: 2GiB
  steps: 2
faults:
  # Three splits and a step of 13 calls come first.
  - slow: {rank: 9001, factor: 10000, before_call: 17}
expect: {finding: late_rank, culprits: [9001]}
