#pragma once

#include <deque>

#include "real/launch/rank_process.hpp"

namespace ranksim::real {

/// Carries out the faults of a supervisor's ranks, by signals: SIGKILL for `crash`, SIGSTOP for
/// `hang`, and for `slow` short stops while the rank runs code of its own.
class SignalInjector {
 public:
  SignalInjector(const Posting& posting, std::deque<RankProcess>& processes);

  const FaultBoard& board() const { return board_; }
  /// Timed faults count from when all ranks have started up, which on a GPU takes seconds.
  bool keeps_ranks_at_gate() const { return has_timed_faults_ && !zero_; }

  /// Starts and heals what is due. Returns when it should next be called, at the latest.
  Duration act();
  bool has_stopped(int rank) const { return hangs(rank, {}); }
  /// Whether a hang without end has stopped the rank.
  bool has_stopped_for_good(int rank) const { return hangs(rank, detail::never); }
  /// A hang ends with its process.
  void forget_processes();

 private:
  RankProcess* victim_of(std::size_t fault) const;
  Duration start_time_of(std::size_t fault) const;
  void strike(std::size_t fault, RankProcess& victim);
  void heal(std::size_t fault, RankProcess& victim);
  bool hangs(int rank, Duration until) const;
  Duration throttle(RankProcess& process);

  const Posting* posting_;
  const std::vector<Fault>* faults_;
  std::deque<RankProcess>* processes_;
  FaultBoard board_;
  std::vector<Duration> ends_;
  bool has_timed_faults_ = false;
  std::optional<Duration> zero_;

  /// A slow rank's current run or stop, and when that began.
  struct Slice {
    bool is_stop = false;
    Duration since{};
    Duration end{};
  };
  std::map<int, Slice> slices_;
};

}  // namespace ranksim::real
