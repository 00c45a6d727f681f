#pragma once

#include <map>
#include <ranksim/ranksim.hpp>
#include <ranksim/scenario.hpp>

namespace ranksim::scenarios {

using Program = std::function<void(Rank&)>;

std::map<std::string, Workload> built_in_workloads();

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

}  // namespace ranksim::scenarios
