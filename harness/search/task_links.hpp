#pragma once

#include <optional>
#include <vector>

#include "harness/search/sharding.hpp"
#include "posix/descriptor.hpp"
#include "real/launch/job_environment.hpp"

namespace ranksim::harness {

/// The tasks of mpirun or srun that share a search. Each is connected to the first from start to
/// end, so that one which dies is missed at once, and they need no folder in common.
class TaskLinks {
 public:
  /// Nothing unless mpirun or srun has started this process, and others beside it.
  static std::optional<real::JobEnvironment> find_job();

  /// Waits for all tasks. Throws a UsageError if one does not come, or has another search.
  TaskLinks(real::JobEnvironment job, std::uint64_t identity);

  Shard shard() const;
  /// What all tasks have given, in their order. The first task gets that, and if `tells_all` so do
  /// the others. Throws an Error if a task has gone.
  std::vector<std::string> gather(std::string own, bool tells_all);

 private:
  void admit_others(const std::string& search);
  void report_to_first(const std::string& search);
  [[noreturn]] void miss(std::size_t task) const;

  real::JobEnvironment job_;
  /// By task. The others have only the link to the first.
  std::vector<posix::Descriptor> links_;
};

}  // namespace ranksim::harness
