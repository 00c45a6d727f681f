description: Every rank sends before it receives, so none ever gets to its receive.
ranks: 2
steps:
  - tensor: {name: out, shape: [4], fill: rank}
  - tensor: {name: in, shape: [4]}
  - send: {tensor: out, to: next}
  - recv: {tensor: in, from: prev}
expect: {finding: deadlock}
