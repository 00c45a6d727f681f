#pragma once

#include "harness/run/outcome.hpp"

// Runs in forked processes, where a rank that crashes or spins costs only its own run.
namespace ranksim::harness {

struct Heartbeat;

/// The seed of a search's run, unless that is guided. Every fourth is a plain one, for the bugs of
/// a healthy cluster.
std::uint64_t seed_of_run(std::uint64_t first, std::uint64_t run);

struct ChildLimits {
  int jobs = 1;  ///< 0 takes every core.
  Duration patience = std::chrono::seconds(5);
  bool is_quiet = true;
  /// A run with more is given up.
  std::uint64_t events_max = UINT64_MAX;
  /// Whether the run goes on after a rank has crashed or exited, as it would outside. If not, the
  /// finding can quote that rank's last words.
  bool outlives_mishaps = false;
};

/// A task's own process.
class ChildHandle {
 public:
  ChildHandle(Heartbeat& heartbeat, emulator::Pulse& pulse, int result)
      : heartbeat_(&heartbeat), pulse_(&pulse), result_(result) {}

  /// Every run in the child must report to it, or be taken for stuck.
  emulator::Pulse* pulse() const { return pulse_; }
  /// Returns from the task, from any depth and any rank's stack.
  [[noreturn]] void finish(std::string_view bytes) const;
  /// Likewise, with the exception that is being handled.
  [[noreturn]] void fail() const;
  /// Likewise, with what comes out as a UsageError. A signal handler may call it.
  [[noreturn]] void refuse(std::string_view message) const;

 private:
  Heartbeat* heartbeat_;
  emulator::Pulse* pulse_;
  int result_;
};

using ChildTask = std::function<std::string(const ChildHandle&)>;

struct Return {
  enum class Kind { returned, died, threw, refused, gave_up };

  /// For a task that returns an Outcome of a run with these options, and did not give up.
  Outcome outcome(const Options& options) const;

  Kind kind;
  /// What it returned, an Outcome that tells of its death, or its exception's message.
  std::string bytes{};
};

/// For tasks that depend on what earlier ones return.
class TaskOrder {
 public:
  virtual ~TaskOrder() = default;
  /// A task below `end` that may start now. With none running, there must be one.
  virtual std::optional<std::uint64_t> next(std::uint64_t end) = 0;
  /// As soon as a task has ended, and so in no fixed order.
  virtual void hear(std::uint64_t index, Return& result) = 0;
};

/// Runs the tasks numbered from 0 to `count` - 1, several at a time, and hands their returns to
/// `take` in that order, until it answers false. A task's exception comes out as a UsageError
/// if it was one, and otherwise as an Error.
void run_apart(std::uint64_t count,
               const std::function<std::string(std::uint64_t, const ChildHandle&)>& task,
               const std::function<bool(std::uint64_t, Return)>& take, const ChildLimits& limits,
               TaskOrder* order = nullptr);

Return run_apart(const ChildTask& task, const ChildLimits& limits);

/// `carry_out`, quietly, in a process of its own.
Outcome carry_out_apart(const Options& options, const detail::Program& program, Duration patience);

}  // namespace ranksim::harness
