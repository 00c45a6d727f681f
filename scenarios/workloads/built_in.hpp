#pragma once

#include <ranksim/ranksim.hpp>
#include <ranksim/scenario.hpp>

// The registry in scenarios/language/workload.cpp gives each its name.
namespace ranksim::scenarios {

using Program = std::function<void(Rank&)>;

// One file each, in training/. Like a user's own, they need nothing but the public headers.
Program ddp(WorkloadParameters& parameters);
Program sharded_came(WorkloadParameters& parameters);
Program pipeline(WorkloadParameters& parameters);
Program meta_step(WorkloadParameters& parameters);
Program moe(WorkloadParameters& parameters);
Program elastic(WorkloadParameters& parameters);
Program naive_mean_var(WorkloadParameters& parameters);

// The programs of scenarios/field_cases that need logic. Each has its bug unless `fixed` is true.

// group_cases.cpp
Program root_in_world_numbering(WorkloadParameters& parameters);
Program groups_made_apart(WorkloadParameters& parameters);
Program peer_killed(WorkloadParameters& parameters);
// store_cases.cpp
Program stale_address(WorkloadParameters& parameters);
Program store_barrier_reused(WorkloadParameters& parameters);
// port_cases.cpp
Program connection_storm(WorkloadParameters& parameters);
Program port_probe_race(WorkloadParameters& parameters);
// data_cases.cpp
Program nan_on_one_rank(WorkloadParameters& parameters);
Program corrupted_link(WorkloadParameters& parameters);
Program size_above_int32(WorkloadParameters& parameters);
// training_cases.cpp
Program padded_metric(WorkloadParameters& parameters);
Program batch_norm_on_empty_rank(WorkloadParameters& parameters);

}  // namespace ranksim::scenarios
