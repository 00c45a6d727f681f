#include "harness/sandbox/child.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/memory/memory_watch.hpp"
#include "core/support/process.hpp"
#include "core/support/text.hpp"
#include "posix/processor.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using posix::Descriptor;

constexpr std::size_t error_tail_max = 16384;
/// The emulator and the checks may be silent for longer than a rank, in a world of many.
constexpr int own_patience_factor = 60;

/// In a child.
const ChildHandle* own_handle = nullptr;

/// Reads what is there, up to a bound, and closes the descriptor at its end.
void drain(Descriptor& from, std::string& text) {
  std::array<char, 65536> block;  // NOLINT(cppcoreguidelines-pro-type-member-init): read fills it
  for (int turn = 0; from && turn < 64; ++turn) {
    const ssize_t count = read(from.get(), block.data(), block.size());
    if (count < 0) return;
    if (count == 0) from = {};
    text.append(block.data(), static_cast<std::size_t>(count));
  }
}

Duration steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

/// A sanitizer's summary, or else the last line.
std::string_view last_words(std::string_view text) {
  if (const std::size_t summary = text.rfind("SUMMARY: "); summary != std::string_view::npos)
    return first_line(text.substr(summary));
  text = text.substr(0, text.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace

void ChildHandle::finish(std::string_view bytes) const {
  heartbeat_->is_in_program = false;
  posix::flush_streams();
  posix::write_all(result_, bytes);
  if (heartbeat_->ending == Return::Kind::died) heartbeat_->ending = Return::Kind::returned;
  end_process(0);
}

void ChildHandle::fail() const {
  const Failure failure = Failure::current();
  heartbeat_->ending =
      failure.kind == ErrorKind::usage ? Return::Kind::refused : Return::Kind::threw;
  finish(failure.message);
}

void ChildHandle::refuse(std::string_view message) const {
  posix::write_all(result_, message);
  heartbeat_->ending = Return::Kind::refused;
  end_process(0);
}

Child::Child(const ChildTask& task, const ChildLimits& limits)
    : limits_(&limits), last_check_(steady_time()) {
  auto [result, result_in_child] = posix::make_pipe("making a pipe");
  auto [errors, errors_in_child] = posix::make_pipe("making a pipe");
  const int to_result = result_in_child.get();
  const int to_errors = errors_in_child.get();
  process_.emplace("a process for a run", [&] { run_task(task, to_result, to_errors); });
  result_ = std::move(result);
  errors_ = std::move(errors);
}

void Child::run_task(const ChildTask& task, int result, int errors) const {
  // With a limit of one byte, Linux does not even start a program that collects core files.
  rlimit core{};
  getrlimit(RLIMIT_CORE, &core);
  core.rlim_cur = std::min<rlim_t>(1, core.rlim_max);
  setrlimit(RLIMIT_CORE, &core);
  if (limits_->is_quiet) {
    const int nowhere = open("/dev/null", O_RDWR);
    dup2(nowhere, STDIN_FILENO);
    dup2(nowhere, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
  }
  if (!limits_->outlives_mishaps) emulator::leave_mishaps_alone();
  Heartbeat& heartbeat = heartbeat_[0];
  HeartbeatWriter heartbeat_writer(heartbeat, limits_->events_max);
  const ChildHandle child(heartbeat, heartbeat_writer, result);
  own_handle = &child;
  set_ending_for_lack_of_memory([](std::string_view message) { own_handle->refuse(message); });
  const MemoryWatch memory_watch;
  try {
    child.finish(task(child));
  } catch (...) {
    child.fail();
  }
}

void Child::add_descriptors(std::vector<pollfd>& descriptors) const {
  descriptors.push_back({result_.get(), POLLIN, 0});
  descriptors.push_back({errors_.get(), POLLIN, 0});
}

// Time spent waiting for a core does not count, so that the answer is the same for any number of
// jobs. Nor does time for which the whole search was suspended.
bool Child::is_stuck() {
  const Duration now = steady_time();
  if (now - last_check_ < check_interval) return false;
  const Duration passed =
      std::min<Duration>(now - std::exchange(last_check_, now), 4 * check_interval);
  const Duration processor_time = posix::processor_time_of(process_->id());
  const Duration used = processor_time - std::exchange(last_processor_time_, processor_time);
  const Heartbeat& heartbeat = heartbeat_[0];
  const std::uint64_t beats = heartbeat.beats;
  if (std::exchange(beats_seen_, beats) != beats) {
    silence_ = {};
    return false;
  }
  const bool is_asleep = posix::status_of(process_->id()).starts_with('S');
  silence_ += is_asleep ? passed : used;
  return silence_ / (heartbeat.is_in_program ? 1 : own_patience_factor) > limits_->patience;
}

Return Child::death_by(Finding finding) const {
  if (const std::string_view words = last_words(error_tail_); !words.empty())
    finding.message += "\non standard error: " + shorten(words, 300);
  Outcome outcome = heartbeat_[0].outcome_with(std::move(finding));
  outcome.fatal_patience = limits_->patience;
  return {Return::Kind::died, to_bytes(outcome)};
}

std::optional<Return> Child::check() {
  // Asked first, so that all that it wrote is read. Its own children may keep the pipes open.
  const bool has_ended = process_->has_ended();
  drain(result_, bytes_);
  drain(errors_, error_tail_);
  if (error_tail_.size() > error_tail_max)
    error_tail_.erase(0, error_tail_.size() - error_tail_max);
  const bool is_over = has_ended || !result_;
  if (!is_over && !is_stuck()) return std::nullopt;

  process_->kill();
  const Heartbeat& heartbeat = heartbeat_[0];
  if (heartbeat.ending != Return::Kind::died) return Return{heartbeat.ending, std::move(bytes_)};
  const std::string who =
      heartbeat.rank == no_rank ? "the emulator" : fmt::format("rank {}", heartbeat.rank);
  if (!is_over) {
    return death_by({.kind = "limit",
                     .message = fmt::format("{} ran for {} of real time without a call to ranksim",
                                            who, format_duration(limits_->patience)),
                     .help = "ranks share a thread, so a loop or a lock that waits for another "
                             "never ends; if it is only slow, raise --patience"});
  }
  return death_by({.kind = "rank_lost",
                   .message = fmt::format("the process {} while {} was running",
                                          process_->ending().describe(), who),
                   .help = "replay it with --break, and gdb stops where it dies"});
}

}  // namespace ranksim::harness
