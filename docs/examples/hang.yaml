description: Rank 5 hangs in the fourth step, while rank 2 is slow.
ranks: 8
timeout: 30ms
groups: {left: 0-3, right: 4-7}
steps:
  - tensor: {name: activations, dtype: bfloat16, shape: [4096, 8192], meta: true}
  - tensor: {name: grad, dtype: bfloat16, shape: [8192, 16384], meta: true}
  - repeat: 6
    steps:
      - compute: 4ms
      - all_reduce: {tensor: activations, group: left}
      - all_reduce: {tensor: activations, group: right}
      - compute: 3ms
      - all_reduce: {tensor: grad, op: avg}
faults:
  - slow: {rank: 2, factor: 1.6}
  - hang: {rank: 5, before_call: 7}
