description: The send and the receive are one batch.
ranks: 2
steps:
  - tensor: {name: out, shape: [1], fill: rank}
  - tensor: {name: in, shape: [1]}
  - batch:
      - send: {tensor: out, to: next}
      - recv: {tensor: in, from: prev}
  - {check: {tensor: in, equals: 1}, only: 0}
