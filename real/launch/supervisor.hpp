#pragma once

#include "real/launch/striker.hpp"

namespace ranksim::real {

/// Starts the processes of a posting, and sees them to their end: it gathers their records, notes
/// their deaths, strikes with the faults, and restarts them. It never touches CUDA.
class Supervisor {
 public:
  /// `loop` has no thread of its own, and may have any epoch.
  Supervisor(const Posting& posting, EventLoop& loop);

  /// Waits a moment, and deals with what has happened. Every cause of a record before the time
  /// that it returns has been recorded too.
  Duration take_round();
  std::vector<Record> take_records() { return std::exchange(records_, {}); }

  bool is_over() const { return processes_.empty(); }
  const std::optional<Refusal>& refusal() const { return refusal_; }

  /// Whether the run can no longer pass. It is then not worth waiting for timeouts.
  bool is_doomed() const { return is_doomed_; }
  void doom() { is_doomed_ = true; }

 private:
  void start_processes();
  void on_doorbell() {}
  void watch(RankProcess& process);
  void restart_if_due();
  std::optional<detail::RunStopped::Reason> reason_to_stop() const;
  bool have_all_finished() const;

  const Posting* posting_;
  EventLoop* loop_;
  EventLoop::Watch doorbell_;
  std::vector<Record> records_;
  std::deque<RankProcess> processes_;
  Striker striker_;

  int attempt_;
  /// When the last round began. All processes that were alive in it were so then.
  Duration last_round_{};
  Duration last_news_{};
  Duration next_strike_{};
  Duration restart_time_ = detail::never;
  std::uint64_t records_made_ = 0;
  bool is_doomed_ = false;
  std::optional<Refusal> refusal_;
};

}  // namespace ranksim::real
