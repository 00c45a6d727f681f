description: The bucket is filled again only after the wait.
ranks: 2
steps:
  - tensor: {name: bucket, label: bucket, shape: [4], fill: 1}
  - all_reduce: {tensor: bucket, async: reduced}
  - wait: reduced
  - check: {tensor: bucket, equals: 2}
  - fill: {tensor: bucket, value: 5}
