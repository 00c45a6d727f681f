#include "real/launch/job_environment.hpp"

#include <climits>
#include <ranksim/environment.hpp>

#include "core/net/blocking.hpp"
#include "core/support/hash.hpp"
#include "core/support/reject.hpp"
#include "real/sockets/socket_address.hpp"

namespace ranksim::real {
namespace {

using detail::reject;

std::optional<int> number_in(const std::string& name, int low, int high = INT_MAX) {
  const std::optional<std::int64_t> value = env_integer(name);
  if (!value) return std::nullopt;
  if (*value < low || *value > high)
    reject({}, "environment variable {}: expected {} to {}, got {}", name, low, high, *value);
  return static_cast<int>(*value);
}

/// From the launcher's variables of these names.
JobEnvironment read_place(const char* launcher, const char* rank_name, const char* size_name,
                          const char* local_rank_name) {
  JobEnvironment job{.launcher = launcher, .size = *number_in(size_name, 1)};
  const std::optional<int> rank = number_in(rank_name, 0, job.size - 1);
  if (!rank) reject({}, "environment variable {}: expected it beside {}", rank_name, size_name);
  job.rank = *rank;
  job.local_rank = number_in(local_rank_name, 0).value_or(job.rank);
  return job;
}

/// "dev7", of "dev[7-10,12],gpu1".
std::string first_host_in(const std::string& list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

/// MASTER_ADDR and MASTER_PORT decide. Without them, the port follows from the job's name.
void find_store(JobEnvironment& job, const std::string& first_host, const std::string& job_name) {
  // Below the ephemeral ports, and below torchrun's own.
  constexpr int ports_first = 20000;
  constexpr int ports_count = 9000;
  const auto own_port = static_cast<int>(ports_first + (detail::hash_text(job_name) % ports_count));
  job.store = {env_string("MASTER_ADDR", first_host),
               number_in("MASTER_PORT", 1, detail::port_max).value_or(own_port)};
  if (!job.spans_hosts && !job.launcher_serves_store && job.store.host != "::1")
    job.store.host = "127.0.0.1";
  if (job.store.host.empty()) {
    reject({},
           "environment variable MASTER_ADDR: expected the host of rank 0, since this job of {} "
           "spans hosts",
           job.launcher);
  }
}

JobEnvironment under_torchrun() {
  JobEnvironment job = read_place("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK");
  for (const char* const name : {"MASTER_ADDR", "MASTER_PORT"}) {
    if (!env_string(name))
      reject({}, "environment variable {}: expected it beside RANK and WORLD_SIZE", name);
  }
  // A script under another launcher often sets only the two variables above.
  for (const char* const name : {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
    if (const std::optional<int> local_rank = number_in(name, 0)) {
      job.local_rank = *local_rank;
      break;
    }
  }
  const std::optional<int> local_size = number_in("LOCAL_WORLD_SIZE", 1);
  job.spans_hosts = local_size ? *local_size < job.size : !is_loopback(*env_string("MASTER_ADDR"));
  job.attempt = number_in("TORCHELASTIC_RESTART_COUNT", 0).value_or(0);
  job.restarts = number_in("TORCHELASTIC_MAX_RESTARTS", 0).value_or(0);
  job.launcher_serves_store = env_string("TORCHELASTIC_USE_AGENT_STORE") == "True";
  find_store(job, "", "");
  return job;
}

JobEnvironment under_mpirun() {
  JobEnvironment job = read_place("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                  "OMPI_COMM_WORLD_LOCAL_RANK");
  job.spans_hosts = number_in("OMPI_COMM_WORLD_LOCAL_SIZE", 1).value_or(job.size) < job.size;
  find_store(job, "", env_string("PMIX_NAMESPACE", ""));
  return job;
}

JobEnvironment under_srun() {
  JobEnvironment job = read_place("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");
  job.spans_hosts = number_in("SLURM_STEP_NUM_NODES", 1).value_or(1) > 1;
  find_store(job, first_host_in(env_string("SLURM_STEP_NODELIST", "")),
             env_string("SLURM_JOB_ID", "") + "." + env_string("SLURM_STEP_ID", ""));
  return job;
}

}  // namespace

std::optional<JobEnvironment> read_job_environment() {
  if (env_string("RANK") && env_string("WORLD_SIZE")) return under_torchrun();
  if (env_string("OMPI_COMM_WORLD_SIZE")) return under_mpirun();
  // A batch script has no step, and a step of one task is most often a shell.
  if (number_in("SLURM_STEP_NUM_TASKS", 1).value_or(1) > 1) return under_srun();
  return std::nullopt;
}

}  // namespace ranksim::real
