# After NVIDIA/nccl#783.
description: Both ranks send 64 MiB before they receive.
ranks: 2
steps:
  - tensor: {name: out, shape: [16_777_216], meta: true}
  - tensor: {name: in, shape: [16_777_216], meta: true}
  - send: {tensor: out, to: next}
  - recv: {tensor: in, from: prev}
expect: {finding: deadlock, culprits: [0, 1]}
