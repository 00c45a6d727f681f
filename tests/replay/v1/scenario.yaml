description: Every key and verb of format version 1.
ranks: 8
seed: 1000000005
timeout: 30s
algorithm: ring
numerics: nccl
schedule: auto
store: external
restarts: 0
strict: false
stack_size: 512KiB
checks: {add: [precision], drop: [pairing]}
limits: {time: 1h, events: 1_000_000}
cluster:
  ranks_per_host: 4
  intra_host: {latency: 1us, bandwidth: 100GB/s}
  inter_host: {latency: 20us, bandwidth: 200Gbps}
  jitter: 5%
  backlog: 128
  overflow: drop
  start_skew: 1ms
  socket_buffer: 1MiB
  call_overhead: 10us
groups: {left: [0, 1], right: 4-7}
steps:
  - tensor: {name: one, dtype: int32, shape: [1], fill: rank, label: mine}
  - tensor: {name: gathered, dtype: int32, shape: [ranks]}
  - tensor: {name: swapped, dtype: int32, shape: [ranks]}
  - tensor: {name: pair, values: [1, 3]}
  - tensor: {name: large, dtype: bfloat16, shape: [1024, 1024], meta: true}
  - all_gather: {input: one, output: gathered}
  - output: gathered
  - all_to_all: {input: gathered, output: swapped}
  - reduce_scatter: {input: swapped, output: one, op: max}
  - gather: {input: one, output: swapped, root: 1}
  - scatter: {input: gathered, output: one, root: 2}
  - all_reduce: {tensor: pair, op: premul_sum, factor: 0.5, group: left, async: reduced}
  - wait: reduced
  - check: {tensor: pair, equals: [1, 3], tolerance: 0}
  - broadcast: {tensor: pair, root: 0, timeout: 10s}
  - check: {tensor: pair, replicated: true}
  - mean_var: {tensor: pair, dim: 0, mean: mean, var: var}
  - fill: {tensor: pair, value: 0}
  - reduce: {tensor: pair, root: 3, group: right}
  - batch:
      - send: {tensor: gathered, to: next}
      - recv: {tensor: swapped, from: prev}
  - store_set: {key: ready/$rank, value: "yes"}
  - store_add: {key: arrivals}
  - store_wait: {key: [ready/0, ready/7]}
  - {store_get: {key: ready/1, value: "yes"}, only: 0}
  - barrier
  - repeat: 10
    steps:
      - compute: 5ms
      - all_reduce: {tensor: large}
faults:
  - slow: {rank: 1, factor: 2, for: 1s}
  - link: {between: [0, 4], latency: 100us, at: 1ms}
  - crash: {rank: 3, during_call: 14}
expect: {finding: rank_lost, culprits: [3]}
