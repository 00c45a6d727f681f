#include "posix/interruption.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>

namespace ranksim::posix {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t echo_time_ms = 200;

std::atomic<int> pending_signal = 0;
std::atomic<std::int64_t> first_time_ms = 0;
std::atomic<pid_t> owner = 0;
std::atomic<void (*)()> reaction = nullptr;

void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_signal(int signal) {
  if (getpid() == owner) {
    // `timeout` signals a process and then its group, so one interruption can come twice at once.
    const std::int64_t now = std::chrono::steady_clock::now().time_since_epoch() / 1ms;
    if (pending_signal.exchange(signal) == 0) {
      first_time_ms = now;
      if (const auto react = reaction.load()) react();
    }
    if (now - first_time_ms > echo_time_ms) die_of(signal);
  } else if (signal != SIGINT) {
    // Ctrl-C reaches the forked ranks too, and must not pass for their own death.
    die_of(signal);
  }
}

}  // namespace

Interruption::Interruption(void (*on_first)()) {
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    owner = getpid();
    reaction = on_first;
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
    signals_taken_.push_back(signal);
  }
}

Interruption::~Interruption() {
  for (const int signal : signals_taken_) std::signal(signal, SIG_DFL);
  if (signals_taken_.empty() || !is_pending()) return;
  std::fflush(nullptr);
  die_of(pending_signal);
}

const std::atomic<int>& Interruption::signal() { return pending_signal; }

}  // namespace ranksim::posix
