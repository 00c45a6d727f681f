#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {

std::map<std::string, Workload> built_in_workloads() {
  return {
      {"connection_storm", connection_storm},
      {"corrupted_link", corrupted_link},
      {"groups_made_apart", groups_made_apart},
      {"nan_on_one_rank", nan_on_one_rank},
      {"peer_killed", peer_killed},
      {"port_probe_race", port_probe_race},
      {"root_in_world_numbering", root_in_world_numbering},
      {"size_above_int32", size_above_int32},
      {"stale_address", stale_address},
      {"store_barrier_reused", store_barrier_reused},
  };
}

}  // namespace ranksim::scenarios
