#pragma once

#include <sys/types.h>

#include <atomic>
#include <ctime>
#include <ranksim/duration.hpp>

namespace ranksim::detail {

/// Sends a signal to the thread that has opened it. Making one takes longer than a short run's
/// calls, so a thread keeps it from run to run.
class SignalTimer {
 public:
  constexpr SignalTimer(clockid_t clock, int signal) : clock_(clock), signal_(signal) {}
  SignalTimer(const SignalTimer&) = delete;
  SignalTimer& operator=(const SignalTimer&) = delete;
  ~SignalTimer();

  /// `process` is this one's id, since a fork inherits no timer. False if the system has none.
  bool open(pid_t process);
  // A signal handler may call these. They are for the process that has opened it.
  void set(Duration first, Duration interval = {}) const;
  void stop() const { set({}); }

 private:
  clockid_t clock_;
  int signal_;
  /// Atomic, so that the destructor's store is kept, for a run that a later destructor starts.
  std::atomic<pid_t> process_ = 0;
  timer_t timer_{};
};

}  // namespace ranksim::detail
