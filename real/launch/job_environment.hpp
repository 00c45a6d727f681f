#pragma once

#include <optional>
#include <ranksim/net.hpp>
#include <string>

namespace ranksim::real {

/// This process's place in a job of torchrun, mpirun or srun, as their variables tell it.
struct JobEnvironment {
  std::string launcher{};
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  /// How often this host's agent has restarted its workers for a failure of theirs, and may do.
  int attempt = 0;
  int restarts = 0;
  bool spans_hosts = false;
  Address store{};
  /// Otherwise the process of rank 0 serves it.
  bool launcher_serves_store = false;
};

/// Nothing if no launcher has started this process. Launchers nest, so the innermost is tried
/// first. A variable that is missing or bad is a UsageError that names it.
std::optional<JobEnvironment> read_job_environment();

}  // namespace ranksim::real
