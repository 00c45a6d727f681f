#pragma once

#include <sys/types.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <optional>
#include <ranksim/duration.hpp>

#include "emulator/fibers/fiber.hpp"
#include "emulator/fibers/stack_slab.hpp"

namespace ranksim::emulator {

/// What would have ended a rank's process, or kept it for ever, if it had one of its own.
struct Mishap {
  enum class Kind { exit, signal, overflow, spin };

  Kind kind;
  /// The exit status, or the signal.
  int number = 0;
};

/// What tells that a rank has been running for too long.
struct Vigil {
  Duration patience = no_timeout;
  /// It grows with each call to ranksim.
  const std::uint64_t* progress = nullptr;
  /// Unless it is null or 0, the user has lost patience already.
  const std::atomic<int>* interruption = nullptr;
};

/// While it lives, a rank on this thread that exits, crashes or spins is suspended where it stands,
/// as if it had parked, and the run can go on to a report.
class MishapCatcher {
 public:
  MishapCatcher(const StackSlab& stacks, Vigil vigil);
  MishapCatcher(const MishapCatcher&) = delete;
  MishapCatcher& operator=(const MishapCatcher&) = delete;
  ~MishapCatcher();

  /// From now on a mishap is the whole process's, for one that another process watches.
  static void stand_down();
  /// Makes this thread's look at its rank soon. A signal handler may call it.
  static void hurry();

  /// Without a fiber to suspend, it only names a rank that crashes.
  void enter(int rank, Fiber* fiber) {
    fiber_ = fiber;
    running_rank_ = rank;
  }
  /// After a mishap the fiber must be destroyed, and `recover` called, before another runs. It
  /// aborts if the rank has killed its canary, and with it another rank's stack.
  std::optional<Mishap> leave();
  void recover();
  void stop_timing();
  bool has_saved_any() const { return has_saved_any_; }

  // These return only if there is nothing to save.
  static void on_exit(int status);
  void on_crash(const siginfo_t& info, const ucontext_t& context, bool is_fatal);
  void on_tick(const ucontext_t& context);

 private:
  static constexpr int none = -1;

  bool can_save() const;
  [[noreturn]] void save(Mishap mishap);
  void tick_every(Duration interval);
  void report_overflow() const;

  const StackSlab* stacks_;
  Vigil vigil_;
  pid_t process_;
  Fiber* volatile fiber_ = nullptr;
  volatile int running_rank_ = none;
  std::optional<Mishap> mishap_;
  /// The signals that were blocked before a handler that has not returned.
  std::optional<sigset_t> mask_;
  bool has_saved_any_ = false;
  bool has_saved_a_crash_ = false;
  /// The handler cannot run on the stack that has overflowed. Null if the thread has its own.
  std::unique_ptr<std::byte[]> signal_stack_;  // NOLINT(modernize-avoid-c-arrays): not zeroed

  bool is_timing_ = false;
  Duration interval_{};
  Duration silence_{};
  std::uint64_t progress_seen_ = 0;
  int ticks_put_off_ = 0;
};

}  // namespace ranksim::emulator
