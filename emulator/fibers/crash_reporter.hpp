#pragma once

#include <memory>

#include "emulator/fibers/stack_slab.hpp"

namespace ranksim::emulator {

/// While it lives, a segmentation fault on this thread names the rank that was running, and says
/// whether its stack overflowed. The process still dies: the fault may have struck inside malloc,
/// after which nothing can be trusted, and a core file or debugger should see the rank's stack.
class CrashReporter {
 public:
  explicit CrashReporter(const StackSlab& stacks);
  CrashReporter(const CrashReporter&) = delete;
  CrashReporter& operator=(const CrashReporter&) = delete;
  ~CrashReporter();

  void enter(int rank) { running_rank_ = rank; }
  /// Aborts if the rank that was running has killed its canary.
  void leave();

  /// For the signal handler.
  void report(const void* fault_address, bool is_fatal) const;

 private:
  static constexpr int none = -1;

  void report_overflow() const;

  const StackSlab* stacks_;
  volatile int running_rank_ = none;
  /// The handler cannot run on the stack that has overflowed. Null if the thread has its own.
  std::unique_ptr<std::byte[]> signal_stack_;  // NOLINT(modernize-avoid-c-arrays): not zeroed
};

}  // namespace ranksim::emulator
