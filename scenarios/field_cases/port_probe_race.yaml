# After vllm-project/vllm#39015.
description: Two jobs on a host each probe for a free port, and bind it later. It is a race.
ranks: 4
seed: 3
workload: port_probe_race
expect: {finding: network}
