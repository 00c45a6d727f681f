#include "core/support/signal_timer.hpp"

#include <unistd.h>

#include <csignal>

namespace ranksim::detail {

SignalTimer::~SignalTimer() {
  if (process_ == getpid()) timer_delete(timer_);
  process_ = 0;
}

bool SignalTimer::open(pid_t process) {
  if (process == process_) return true;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal_;
  event._sigev_un._tid = gettid();
  process_ = timer_create(clock_, &event, &timer_) == 0 ? process : 0;
  return process_ != 0;
}

void SignalTimer::set(Duration first, Duration interval) const {
  const auto spelt = [](Duration time) {
    constexpr std::chrono::seconds second(1);
    return timespec{time / second, (time % second).count()};
  };
  const itimerspec setting{.it_interval = spelt(interval), .it_value = spelt(first)};
  timer_settime(timer_, 0, &setting, nullptr);
}

}  // namespace ranksim::detail
