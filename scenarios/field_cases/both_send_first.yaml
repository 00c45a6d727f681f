# After NVIDIA/nccl#783.
description: Both ranks send 4 bytes before they receive.
ranks: 2
steps:
  - tensor: {name: out, shape: [1], fill: rank}
  - tensor: {name: in, shape: [1]}
  - send: {tensor: out, to: next}
  - recv: {tensor: in, from: prev}
expect: {finding: deadlock, culprits: [0, 1]}
