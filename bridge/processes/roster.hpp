#pragma once

#include <set>

#include "bridge/processes/launcher.hpp"
#include "bridge/processes/meeting_place.hpp"

namespace ranksim::bridge {

/// Which process is each rank's, from one start of the command to its end. They are the command's
/// copies, or else the workers of its first copy, the *starter*. That may start workers again once
/// they have all ended, and each such set is a *round*.
class Roster {
 public:
  /// Starts a copy for each rank. They load their libraries side by side.
  Roster(const Launcher& launcher, const detail::RankContext& context, Posting posting);

  /// Blocks until each process of the round has made its first request, ended, or got stuck.
  void await_first_requests();
  /// What those that were stuck had been given.
  Duration patience_at_start() const { return patience_at_start_; }
  std::set<pid_t> workers() const;
  /// Null for a rank that a round with fewer workers leaves out.
  std::unique_ptr<RankProcess> take(int rank);
  /// For a process that is only being torn down, which nobody need wait for now.
  void give_back(int rank, std::unique_ptr<RankProcess> process);

  /// A copy that has only slept so far, or run another client, may yet start workers.
  bool is_undecided() const {
    return meeting_place_ && meeting_place_->is_door_open() && !starter_;
  }
  /// For when a process has used a store or a group.
  void decide_on_ranks();
  /// Whether that copy has done so, or need not go on since the first has.
  bool is_no_rank_after_all(int copy);
  /// The first copy goes on as the starter, and any other is killed.
  void dismiss(int copy, std::unique_ptr<RankProcess> process);

  /// For when a worker fails. Or else the starter would end the others, at no fixed moment.
  void freeze_starter();
  /// For when all ranks have ended. Blocks until the starter ends too, or begins another round.
  bool await_next_round();
  /// What the starter has done wrong, once. Its round has no processes, or has ended.
  std::optional<detail::Failure> take_failure() { return std::exchange(failure_, std::nullopt); }

 private:
  void admit_workers();
  void seat(std::unique_ptr<RankProcess> worker);
  std::vector<int> missing_workers() const;
  RankProcess& first_copy() const { return starter_ ? *starter_ : *seats_.front(); }
  /// Those to wait for.
  std::vector<RankProcess*> running() const;
  bool is_first_copy_a_rank_or_gone();
  bool has_given_up_on_workers(bool is_out_of_patience);
  /// Answers its requests, until it ends or a worker knocks.
  void follow_starter(bool ends_at_a_knock);
  void fail(detail::Failure failure);
  void refuse(std::string message) { fail({detail::ErrorKind::usage, std::move(message)}); }

  const Launcher* launcher_;
  std::unique_ptr<MeetingPlace> meeting_place_;
  std::unique_ptr<RankProcess> starter_;
  std::vector<std::unique_ptr<RankProcess>> seats_;
  /// How many workers this round has: 0 until one has said.
  int round_size_ = 0;
  std::int64_t workers_in_earlier_rounds_ = 0;
  bool is_frozen_ = false;
  bool has_late_starter_ = false;
  Duration patience_at_start_{};
  std::optional<detail::Failure> failure_;
};

}  // namespace ranksim::bridge
