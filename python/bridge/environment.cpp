#include "python/bridge/environment.hpp"

#include <algorithm>
#include <ranksim/environment.hpp>

namespace ranksim::python {

Variables torchrun_variables(const Options& options, int rank, int attempt) {
  const int per_host = options.cluster.ranks_per_host;
  const int host = rank / per_host;
  Variables variables{{"MASTER_ADDR", "localhost"},
                      {"ROLE_NAME", "default"},
                      {"TORCHELASTIC_RUN_ID", "ranksim"},
                      {"TORCHELASTIC_USE_AGENT_STORE", "True"}};
  for (const auto& [name, number] : std::initializer_list<std::pair<const char*, int>>{
           {"RANK", rank},
           {"WORLD_SIZE", options.ranks},
           {"LOCAL_RANK", rank % per_host},
           {"LOCAL_WORLD_SIZE", std::min(per_host, options.ranks - (host * per_host))},
           {"GROUP_RANK", host},
           {"GROUP_WORLD_SIZE", ((options.ranks - 1) / per_host) + 1},
           {"ROLE_RANK", rank},
           {"ROLE_WORLD_SIZE", options.ranks},
           {"MASTER_PORT", master_port},
           {"TORCHELASTIC_RESTART_COUNT", attempt},
           {"TORCHELASTIC_MAX_RESTARTS", options.restarts}}) {
    variables[name] = std::to_string(number);
  }
  return variables;
}

Variables interpreter_variables(int rank, const std::string& modules) {
  const std::string path = env_string("PYTHONPATH", "");
  Variables variables{{"PYTHONPATH", path.empty() ? modules : modules + ":" + path},
                      {"PYTHONUNBUFFERED", "1"},
                      {"CUDA_VISIBLE_DEVICES", ""}};
  if (!env_string("OMP_NUM_THREADS")) variables["OMP_NUM_THREADS"] = "1";
  // As in a real job, each rank goes through a set of strings in an order of its own.
  if (!env_string("PYTHONHASHSEED")) variables["PYTHONHASHSEED"] = std::to_string(rank + 1);
  return variables;
}

}  // namespace ranksim::python
