#pragma once

#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// Who waits for whom at one moment. It takes time linear in the ranks and their groups.
///
/// A rank waits at *obstacles*. An obstacle waits for the ranks that have not issued its call, and
/// for the obstacles that hold the call back on ranks that have.
struct WaitGraph {
  enum class State { blocked, busy, lost, returned, threw };

  /// One collective, one rank's send or receive, or a wait on the store or a socket.
  struct Obstacle {
    enum class Kind { collective, transfer, store, socket };

    bool is_call() const { return kind == Kind::collective || kind == Kind::transfer; }
    /// All are there, so only the network or a lost rank can be holding it up.
    bool is_complete() const { return is_call() && absent.empty() && queued.empty(); }
    /// Nobody knows who was meant to set a key, or to connect.
    bool is_open_ended() const { return !is_call() && absent.empty(); }
    /// Completes "waits ...".
    std::string name() const { return is_call() ? "in " + subject : subject; }
    /// "ranks 0-2 wait in barrier #1 on world".
    std::string describe(const std::vector<int>& ranks) const;

    Kind kind = Kind::store;
    /// A call's name, or for any other wait what completes "waits ...".
    std::string subject{};
    GroupId group = 0;
    std::int64_t sequence = 0;  ///< Of a collective.
    Duration since{};
    // Each of these lists is ascending.
    std::vector<int> waiters{};
    /// The members of a collective, or both ends of a transfer or a connection.
    std::vector<int> parties{};
    std::vector<int> absent{};
    /// Those that have issued it, behind the obstacles in `ahead`.
    std::vector<int> queued{};
    std::vector<std::size_t> ahead{};
    /// Of a wait on the store: hashes of its keys.
    std::vector<std::size_t> keys{};
    /// Of a call: each waiter's.
    std::vector<PendingCall> calls{};
  };

  static WaitGraph of(const JobState& job, Duration now);
  static bool is_ended(State state) { return state == State::returned || state == State::threw; }

  /// With hindsight, those who went on to set a key are absent from the wait for it.
  void add_late_providers(const KeyState& keys);

  State state(int rank) const { return states[static_cast<std::size_t>(rank)]; }
  /// Those of `ranks` in that state.
  std::vector<int> select(const std::vector<int>& ranks, State wanted) const;
  std::vector<int> all_in(State wanted) const;
  /// The obstacles that these wait for, directly or not, and these themselves: nearest first.
  std::vector<std::size_t> reach(const std::vector<std::size_t>& roots) const;
  /// The obstacles that programs are blocked at, and those ahead of them, for a report.
  std::vector<Waiting> waiting_ranks() const;

  Duration time{};
  std::vector<State> states;
  std::vector<Obstacle> obstacles;
  /// By rank: the obstacles that its program is blocked at.
  std::vector<std::vector<std::size_t>> waits;
  /// By rank and group: those of the operation at the front of its queue.
  std::map<std::pair<int, GroupId>, std::vector<std::size_t>> fronts;
  /// The fault that has stopped each lost rank.
  std::map<int, std::size_t> lost_to;
  /// By rank: the group that is its world.
  std::vector<GroupId> worlds;
  /// Where each rank is that has not ended.
  std::vector<FindingSite> sites;
};

}  // namespace ranksim::harness
