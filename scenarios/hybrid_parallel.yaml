description: One step on two hosts, with tensor-parallel groups, a pipeline hop and sharded gradients.
ranks: 8
timeout: 30s
cluster:
  ranks_per_host: 4
  inter_host: {latency: 20us, bandwidth: 100Gbps}
groups: {host0: 0-3, host1: 4-7}
steps:
  - tensor: {name: activations, dtype: float16, shape: [2, 3], fill: random}
  - tensor: {name: received, dtype: float16, shape: [2, 3]}
  - tensor: {name: grads, dtype: bfloat16, shape: [ranks, 5], fill: random}
  - tensor: {name: shard, dtype: bfloat16, shape: [5]}
  - tensor: {name: experts, shape: [ranks, 1_000_000], meta: true}
  - tensor: {name: routed, shape: [ranks, 1_000_000], meta: true}
  - tensor: {name: scale, dtype: float8_e4m3, shape: [3], fill: random}

  - all_reduce: {tensor: activations, group: host0, op: premul_sum, factor: 0.3}
  - all_reduce: {tensor: activations, group: host1, op: avg}
  - batch:
      - send: {tensor: activations, to: next}
      - recv: {tensor: received, from: prev}
  - all_to_all: {input: experts, output: routed}

  - reduce_scatter: {input: grads, output: shard, op: avg, async: gradients}
  - compute: 2ms
  - wait: gradients
  - all_gather: {input: shard, output: grads}
  - all_reduce: {tensor: scale}
  - check: {tensor: grads, replicated: true}
  - store_add: {key: steps_done, value: 1}

  - output: grads
  - output: scale
  - output: received
