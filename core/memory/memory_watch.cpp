#include "core/memory/memory_watch.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>

#include "core/support/process.hpp"
#include "core/support/signal_timer.hpp"

namespace ranksim::detail {
namespace {

constexpr std::int64_t first_look_ns = 4'000'000;
constexpr std::int64_t shortest_pause_ns = 1'000'000;
constexpr std::int64_t longest_pause_ns = 100'000'000;
/// About the fastest that the kernel gives pages to one core.
constexpr std::int64_t bytes_per_ns = 8;
/// A smaller process, like one that has stopped growing, is not what is filling the machine.
constexpr long guilty_from_kibibytes = 65'536;
constexpr long guilty_growth_kibibytes = 8192;

thread_local SignalTimer look_timer(CLOCK_THREAD_CPUTIME_ID, SIGVTALRM);
thread_local const MemoryWatch* active_watch = nullptr;
/// When the machine last had memory to spare, or else when the watch began.
thread_local long peak_with_room = 0;
std::atomic<void (*)(std::string_view)> other_ending = nullptr;
std::atomic<long> cores = 1;

bool install_timer_handler(void (*handler)(int)) {
  struct sigaction action{};
  if (sigaction(SIGVTALRM, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return false;
  cores = std::max(1L, sysconf(_SC_NPROCESSORS_ONLN));
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  return sigaction(SIGVTALRM, &action, nullptr) == 0;
}

long peak_kibibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

[[noreturn]] void end_on(const MachineMemory& machine) {
  constexpr std::string_view prefix = "error: ";
  std::array<char, 256> text{};
  const auto written = fmt::format_to_n(
      text.data(), text.size(),
      "{}out of memory: this needs more than is free of the limit of {} MiB that the machine sets; "
      "use fewer ranks or jobs, or smaller or meta tensors\n",
      prefix, machine.total() >> 20U);
  const std::string_view line(text.data(), written.size);
  if (const auto end = other_ending.load())
    end(line.substr(prefix.size(), line.size() - prefix.size() - 1));
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, line.data(), line.size());
  end_process(2);
}

}  // namespace

void end_for_lack_of_memory() { end_on(MachineMemory::here()); }

void set_ending_for_lack_of_memory(void (*end)(std::string_view)) { other_ending = end; }

MemoryWatch::MemoryWatch(const MachineMemory& machine) : machine_(&machine), outer_(active_watch) {
  static const bool has_handler = install_timer_handler(on_timer);
  const pid_t process = getpid();
  if (!has_handler || (outer_ != nullptr && outer_->process_ == process)) return;
  if (!look_timer.open(process)) return;
  process_ = process;
  active_watch = this;
  peak_with_room = peak_kibibytes();
  look_timer.set(Duration(first_look_ns));
}

MemoryWatch::~MemoryWatch() {
  if (process_ == 0) return;
  active_watch = outer_;
  if (process_ == getpid()) look_timer.stop();
}

void MemoryWatch::on_timer(int) {
  const MemoryWatch* const watch = active_watch;
  if (watch == nullptr) return;
  const int interrupted_errno = errno;
  const std::int64_t spare = watch->machine_->spare();
  const long peak = peak_kibibytes();
  if (spare >= 0) peak_with_room = peak;
  if (peak >= guilty_from_kibibytes && peak - peak_with_room >= guilty_growth_kibibytes)
    end_on(*watch->machine_);
  // Before all cores together could have taken the rest.
  look_timer.set(
      Duration(std::clamp(spare / (bytes_per_ns * cores), shortest_pause_ns, longest_pause_ns)));
  errno = interrupted_errno;
}

}  // namespace ranksim::detail
