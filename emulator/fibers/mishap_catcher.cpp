#include "emulator/fibers/mishap_catcher.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "core/support/assert.hpp"
#include "core/support/process.hpp"
#include "core/support/signal_timer.hpp"

namespace ranksim::emulator {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t signal_stack_size = std::size_t{64} << 10U;
/// It does no harm if it comes late, and debuggers pass it on without a word.
constexpr int tick_signal = SIGURG;
constexpr int ticks_per_patience = 4;
constexpr Duration hurried_interval = 200ms;
constexpr int ticks_put_off_max = 500;

thread_local detail::SignalTimer tick_timer(CLOCK_MONOTONIC, tick_signal);
thread_local MishapCatcher* on_duty = nullptr;
std::atomic<bool> has_stood_down = false;
std::atomic<int> runs_under_way = 0;
std::atomic<pid_t> process_of_runs = 0;
struct sigaction earlier_segfault_action;
bool has_tick_signal = false;
/// The addresses of the C library's code.
std::pair<std::uintptr_t, std::uintptr_t> c_library;

/// It runs in a signal handler, and so cannot allocate.
template <class... Arguments>
void write_error(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  std::array<char, 256> text{};
  const char* const end =
      fmt::vformat_to_n(text.data(), text.size(), format, fmt::make_format_args(arguments...)).out;
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, text.data(), static_cast<std::size_t>(end - text.data()));
}

void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

bool is_taken(const struct sigaction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

void handle_crash(int signal, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlier_segfault_action;
  const bool is_fatal = signal != SIGSEGV || !is_taken(earlier);
  if (on_duty != nullptr) on_duty->on_crash(*info, *static_cast<ucontext_t*>(context), is_fatal);
  if (is_fatal) {
    die_of(signal);
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

void handle_tick(int, siginfo_t* info, void* context) {
  const int interrupted_errno = errno;
  if (on_duty != nullptr && info->si_code == SI_TIMER)
    on_duty->on_tick(*static_cast<ucontext_t*>(context));
  errno = interrupted_errno;
}

int find_c_library(dl_phdr_info* object, std::size_t, void*) {
  const auto inside = reinterpret_cast<std::uintptr_t>(&gnu_get_libc_version);
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    const std::uintptr_t begin = object->dlpi_addr + segment.p_vaddr;
    if (segment.p_type == PT_LOAD && inside >= begin && inside < begin + segment.p_memsz)
      c_library = {begin, begin + segment.p_memsz};
  }
  return 0;
}

bool is_in_c_library([[maybe_unused]] const ucontext_t& context) {
#if defined(__x86_64__)
  const auto place = static_cast<std::uintptr_t>(context.uc_mcontext.gregs[REG_RIP]);
#elif defined(__aarch64__)
  const std::uintptr_t place = context.uc_mcontext.pc;
#else
  const std::uintptr_t place = 0;
#endif
  return place >= c_library.first && place < c_library.second;
}

bool take_if_free(int signal, const struct sigaction& action) {
  struct sigaction earlier{};
  return sigaction(signal, nullptr, &earlier) == 0 && !is_taken(earlier) &&
         sigaction(signal, &action, nullptr) == 0;
}

/// Once and for good, because runs on other threads may be using them at any time.
void install_handlers() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction crash{};
    crash.sa_sigaction = handle_crash;
    crash.sa_flags = SA_SIGINFO | SA_ONSTACK;
    // A rank is suspended on the signal stack, which no other handler may use until it is gone.
    sigfillset(&crash.sa_mask);
    sigdelset(&crash.sa_mask, tick_signal);
    sigaction(SIGSEGV, &crash, &earlier_segfault_action);
    for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSYS, SIGTRAP})
      take_if_free(signal, crash);

    struct sigaction tick{};
    tick.sa_sigaction = handle_tick;
    tick.sa_flags = SA_SIGINFO | SA_RESTART;
    has_tick_signal = take_if_free(tick_signal, tick);
    dl_iterate_phdr(find_c_library, nullptr);
  });
}

}  // namespace

MishapCatcher::MishapCatcher(const StackSlab& stacks, Vigil vigil)
    : stacks_(&stacks), vigil_(vigil), process_(getpid()) {
  install_handlers();
  stack_t current{};
  sigaltstack(nullptr, &current);
  if ((current.ss_flags & SS_DISABLE) != 0) {
    signal_stack_.reset(new std::byte[signal_stack_size]);
    const stack_t own{.ss_sp = signal_stack_.get(), .ss_flags = 0, .ss_size = signal_stack_size};
    sigaltstack(&own, nullptr);
  }
  on_duty = this;
  process_of_runs = process_;
  ++runs_under_way;
  if (!has_tick_signal || has_stood_down || vigil.progress == nullptr) return;

  is_timing_ = tick_timer.open(process_);
  if (vigil.patience != no_timeout)
    tick_every(std::max<Duration>(vigil.patience / ticks_per_patience, 1ms));
}

MishapCatcher::~MishapCatcher() {
  on_duty = nullptr;
  --runs_under_way;
  stop_timing();
  if (signal_stack_) {
    const stack_t disabled{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&disabled, nullptr);
  }
}

void MishapCatcher::stand_down() { has_stood_down = true; }

void MishapCatcher::hurry() {
  if (on_duty != nullptr) on_duty->tick_every(hurried_interval);
}

void MishapCatcher::stop_timing() {
  if (std::exchange(is_timing_, false)) tick_timer.stop();
}

void MishapCatcher::tick_every(Duration interval) {
  if (!is_timing_) return;
  interval_ = interval;
  tick_timer.set(interval, interval);
}

std::optional<Mishap> MishapCatcher::leave() {
  const int rank = running_rank_;
  fiber_ = nullptr;
  if (stacks_->canary_died(rank)) {
    report_overflow();
    std::abort();
  }
  running_rank_ = none;
  return std::exchange(mishap_, std::nullopt);
}

void MishapCatcher::recover() {
  if (const auto mask = std::exchange(mask_, std::nullopt))
    pthread_sigmask(SIG_SETMASK, &*mask, nullptr);
}

// A child that a rank has forked has a copy of this, and must end as it asks.
bool MishapCatcher::can_save() const {
  return fiber_ != nullptr && !has_stood_down && getpid() == process_;
}

void MishapCatcher::save(Mishap mishap) {
  Fiber* const fiber = fiber_;
  fiber_ = nullptr;
  mishap_ = mishap;
  has_saved_any_ = true;
  fiber->suspend();
  detail::broken_invariant("a rank was resumed after its end");
}

void MishapCatcher::on_exit(int status) {
  if (on_duty != nullptr && on_duty->can_save()) on_duty->save({Mishap::Kind::exit, status & 0xFF});
  const bool is_on_a_rank = on_duty != nullptr && on_duty->running_rank_ != none;
  const bool ends_a_run =
      on_duty == nullptr && runs_under_way > 0 && process_of_runs == getpid() && !has_stood_down;
  if (!is_on_a_rank && !ends_a_run) return;
  // The destructors of globals would run under fibers that still use them, and may never end.
  std::fflush(nullptr);
  if (ends_a_run) write_error("ranksim: a thread called exit({}) in the middle of a run\n", status);
  detail::end_process(ends_a_run && status == 0 ? 1 : status);
}

void MishapCatcher::on_crash(const siginfo_t& info, const ucontext_t& context, bool is_fatal) {
  const int rank = running_rank_;
  const bool is_sent = info.si_code <= 0;
  if (rank == none || (is_sent && info.si_pid != process_)) return;
  const bool is_segfault = info.si_signo == SIGSEGV;
  const bool is_overflow = is_segfault && !is_sent && stacks_->is_overflow(rank, info.si_addr);
  // Said at once, since what a crash leaves behind may end the process after all.
  if (is_overflow) {
    report_overflow();
  } else if (is_segfault && is_fatal && !has_stood_down) {
    write_error("ranksim: segmentation fault in rank {}\n", rank);
  }
  if (!can_save() || !(is_fatal || is_overflow)) return;
  has_saved_a_crash_ = true;
  mask_ = context.uc_sigmask;
  save({is_overflow ? Mishap::Kind::overflow : Mishap::Kind::signal, info.si_signo});
}

// Ticks are counted, and not the clock, so that time for which the process was stopped is not.
void MishapCatcher::on_tick(const ucontext_t& context) {
  const std::uint64_t progress = *vigil_.progress;
  if (std::exchange(progress_seen_, progress) != progress) {
    silence_ = {};
    return;
  }
  silence_ += interval_;
  const bool is_interrupted = vigil_.interruption != nullptr && *vigil_.interruption != 0;
  if ((silence_ < vigil_.patience && !is_interrupted) || detail::is_traced()) return;
  if (!can_save()) {
    if (!has_saved_a_crash_ || silence_ < vigil_.patience) return;
    write_error("ranksim: a rank has crashed with a lock that ranksim needs\n");
    detail::end_process(1);
  }
  // There it may hold malloc's lock. One that never comes out is asleep, and holds none.
  if (is_in_c_library(context) && ticks_put_off_++ < ticks_put_off_max) {
    tick_every(1ms);
    return;
  }
  stop_timing();
  mask_ = context.uc_sigmask;
  save({Mishap::Kind::spin});
}

void MishapCatcher::report_overflow() const {
  const int rank = running_rank_;
  write_error(
      "ranksim: stack overflow in rank {}, which has {} KiB; look for an endless recursion or a "
      "large local array, or raise the option stack_size\n",
      rank, stacks_->stack(rank).size() / 1024);
}

}  // namespace ranksim::emulator

// These take the place of the C library's in any program that links the emulator. Otherwise one
// rank's exit would end all of them, and a test binary with status 0.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

[[noreturn]] static void pass_exit_on(const char* name, int status) {
  ranksim::emulator::MishapCatcher::on_exit(status);
  if (void* const own = dlsym(RTLD_NEXT, name)) reinterpret_cast<void (*)(int)>(own)(status);
  ranksim::detail::end_process(status);
}

void exit(int status) noexcept { pass_exit_on("exit", status); }
void quick_exit(int status) noexcept { pass_exit_on("quick_exit", status); }

void _Exit(int status) noexcept {
  ranksim::emulator::MishapCatcher::on_exit(status);
  ranksim::detail::end_process(status);
}

void _exit(int status) { _Exit(status); }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
