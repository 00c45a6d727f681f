#include "bridge/processes/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ranksim/environment.hpp>
#include <sstream>

#include "core/support/text.hpp"

namespace ranksim::bridge {
namespace {

constexpr const char* visibility_variable = "CUDA_VISIBLE_DEVICES";

}  // namespace

int ranks_on_host_of(int rank, const Options& options) {
  const int per_host = options.cluster.ranks_per_host;
  return std::min(per_host, options.ranks - (rank / per_host * per_host));
}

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
           {"LOCAL_WORLD_SIZE", ranks_on_host_of(rank, options)},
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

Variables starting_variables(const Client& client, int rank, const std::string& folder,
                             bool has_gpus) {
  Variables variables = client.variables(rank, folder);
  if (!has_gpus) variables[visibility_variable] = "";
  if (!env_string("OMP_NUM_THREADS")) variables["OMP_NUM_THREADS"] = "1";
  return variables;
}

// NOLINTBEGIN(concurrency-mt-unsafe): the command has one thread
void disregard_the_machines_gpus(int gpus) {
  const char* const inherited = std::getenv(visibility_variable);
  if (inherited == nullptr) return;
  std::istringstream entries(inherited);
  bool names_only_ours = *inherited != '\0';
  for (std::string entry; std::getline(entries, entry, ',');) {
    const int slot = detail::parse_whole<int>(entry).value_or(-1);
    names_only_ours &= slot >= 0 && slot < gpus;
  }
  if (names_only_ours) return;
  fmt::print(stderr, "ranksim: ignoring {}={}, which is no list of the virtual GPUs 0 to {}\n",
             visibility_variable, detail::quote(inherited), gpus - 1);
  unsetenv(visibility_variable);
}

void forget_the_machines_launcher() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    for (const std::string_view prefix : {"SLURM_", "OMPI_", "PMI_", "PMIX_"}) {
      if (text.starts_with(prefix)) names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace ranksim::bridge
