#pragma once

#include <poll.h>

#include "harness/sandbox/heartbeat.hpp"
#include "harness/sandbox/sandbox.hpp"
#include "posix/child_process.hpp"
#include "posix/descriptor.hpp"
#include "posix/shared_memory.hpp"

namespace ranksim::harness {

/// A forked process on one task.
class Child {
 public:
  static constexpr std::chrono::milliseconds check_interval{50};

  Child(const ChildTask& task, const ChildLimits& limits);

  /// What to poll, so as to hear of it at once.
  void add_descriptors(std::vector<pollfd>& descriptors) const;
  /// Never blocks for long. Its return, if it has ended or had to be killed.
  std::optional<Return> check();

 private:
  [[noreturn]] void run_task(const ChildTask& task, int result, int errors) const;
  bool is_stuck();
  Return death_by(Finding finding) const;

  const ChildLimits* limits_;
  posix::SharedArray<Heartbeat> heartbeat_{1};
  posix::Descriptor result_;
  posix::Descriptor errors_;
  std::string bytes_;
  std::string error_tail_;

  // Since the last beat.
  std::uint64_t beats_seen_ = 0;
  Duration silence_{};
  Duration last_check_;
  Duration last_processor_time_{};

  std::optional<posix::ChildProcess> process_;
};

}  // namespace ranksim::harness
