#pragma once

#include <ranksim/options.hpp>

#include "core/model/event_sink.hpp"
#include "emulator/scheduler/scheduler.hpp"
#include "emulator/scheduler/steering.hpp"

namespace ranksim::emulator {

class Priorities;

/// What can fall behind: a rank's program, or the packets on one direction of a connection.
class Runner {
 public:
  /// `task` takes its steps. `priorities` may be null.
  Runner(Priorities* priorities, Task& task) : priorities_(priorities), task_(&task) {}
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// For the task to ask first. If true it must do nothing, and will be run again.
  bool must_wait(int rank, std::optional<int> packets_to = {});
  /// For a connection that is being written to. If true, these bytes are to fall behind those that
  /// are on their way, and so must come later than `last_arrival`.
  bool parts_here(Duration last_arrival);

 private:
  friend class Priorities;

  Priorities* priorities_;
  Task* task_;
  std::uint64_t steps_ = 0;
};

/// Priority scheduling after PCT (Burckhardt et al., ASPLOS 2010), for a world with a clock.
///
/// At a few *change points* a runner becomes a *laggard*, with a priority below all others. A
/// laggard takes a step only when nothing ahead of it can, and meanwhile time passes. PCT must know
/// the length of the run to place its change points; here a runner's k-th step is one with a chance
/// in proportion to 1/k, which serves any length.
///
/// Waiting uses up a laggard's *allowance*, after which it is as any other. All waiting together
/// stays well below the timeouts that the program has used, so that it seldom fails a call.
///
/// A steered seed names its change points, and has random ones only if it is loose.
class Priorities {
 public:
  Priorities(const Options& options, std::uint64_t seed, Scheduler& scheduler,
             detail::EventSink& events);

  /// The program has used this timeout.
  void respect(Duration timeout);
  /// Counts the moves that lead up to the seed's delays.
  void observe(const detail::Event& event);
  /// Whether any packet of this run may be held back.
  bool holds_packets() const { return packet_hazard_ > 0 || delays_queries_; }
  /// Before each task. It lets the foremost laggard go if nothing else can happen in time.
  void arbitrate();
  /// When all ranks have ended. It tells of the packets that they have outrun.
  void finish();

 private:
  friend class Runner;

  struct Laggard {
    Runner* runner;
    std::uint64_t priority;
    Duration allowance;
    /// Keeps a rank that polls for a laggard from using up the run's events.
    std::uint64_t tasks_left;
    Duration waiting_since = detail::never;
    bool has_its_turn = false;
    int rank = detail::no_rank;
    std::optional<int> packets_to{};
  };

  /// A delay that has yet to begin. Its moves count down.
  struct Pending : Delay {
    std::uint64_t priority = 0;
    /// The connection that took the query, and when the bytes ahead of that arrive.
    const Runner* carrier = nullptr;
    Duration after{};
  };

  bool is_change_point(Runner& runner, bool is_program);
  /// If this step is a change point, the runner's new priority.
  std::optional<std::uint64_t> next_priority(Runner& runner, int rank, bool is_program);
  bool parts_here(const Runner& runner, Duration last_arrival);
  Duration longest_allowance() const { return (time_budget_ - time_spent_) / 2; }
  bool can_demote() const { return longest_allowance() > Duration::zero() && task_budget_ > 0; }
  void demote(Runner& runner, std::uint64_t priority);
  bool must_wait(Runner& runner, int rank, std::optional<int> packets_to);
  Duration end_of_wait(const Laggard& laggard) const;
  void report_if_outrun(const Laggard& laggard);
  void forget(const Runner& runner);

  Scheduler* scheduler_;
  detail::EventSink* events_;
  Random random_;
  /// The chances that a first step is a change point.
  double program_hazard_ = 0;
  double packet_hazard_ = 0;
  /// Of all waiting together.
  Duration time_budget_;
  Duration time_spent_{};
  std::uint64_t task_budget_;
  std::uint64_t tasks_per_laggard_;
  std::uint64_t lowest_priority_ = UINT64_MAX / 2;
  std::vector<Laggard> laggards_;
  std::vector<Pending> pending_;
  bool is_loose_ = true;
  bool delays_queries_ = false;
};

inline Runner::~Runner() {
  if (priorities_ != nullptr) priorities_->forget(*this);
}

inline bool Runner::must_wait(int rank, std::optional<int> packets_to) {
  return priorities_ != nullptr && priorities_->must_wait(*this, rank, packets_to);
}

inline bool Runner::parts_here(Duration last_arrival) {
  return priorities_ != nullptr && priorities_->parts_here(*this, last_arrival);
}

}  // namespace ranksim::emulator
