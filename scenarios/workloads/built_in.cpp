#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {

std::map<std::string, Workload> built_in_workloads() {
  return {
      {"batch_norm_on_empty_rank", batch_norm_on_empty_rank},
      {"connection_storm", connection_storm},
      {"corrupted_link", corrupted_link},
      {"ddp", ddp},
      {"elastic", elastic},
      {"groups_made_apart", groups_made_apart},
      {"meta_step", meta_step},
      {"moe", moe},
      {"naive_mean_var", naive_mean_var},
      {"nan_on_one_rank", nan_on_one_rank},
      {"padded_metric", padded_metric},
      {"peer_killed", peer_killed},
      {"pipeline", pipeline},
      {"port_probe_race", port_probe_race},
      {"root_in_world_numbering", root_in_world_numbering},
      {"sharded_came", sharded_came},
      {"size_above_int32", size_above_int32},
      {"stale_address", stale_address},
      {"store_barrier_reused", store_barrier_reused},
  };
}

}  // namespace ranksim::scenarios
