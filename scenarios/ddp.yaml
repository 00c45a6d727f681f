description: An MLP with synchronised normalisation, whose gradients are averaged in buckets.
ranks: 4
workload: {name: ddp, samples: 256, batch: 64, epochs: 4, lr: 0.3, bucket_bytes: 128}
