#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/ledger/ledger.hpp"

namespace ranksim::harness {

/// Who waits for whom at one moment. It takes time linear in the ranks and their groups.
struct Standstill {
  enum class State { blocked, busy, returned, threw };

  /// Something that ranks are blocked on: one collective, one rank's send or receive, or a wait
  /// on the store or a socket.
  struct Obstacle {
    std::string name;  ///< Completes "waits ...".
    std::vector<int> waiters;
    /// The ranks that have not come. Empty where the emulator cannot know: for a key or a socket.
    std::vector<int> absent;
    bool is_call = false;
    /// For a collective.
    GroupId group = 0;
    std::int64_t sequence = 0;
  };

  static Standstill of(const Ledger& ledger, Duration now);

  static bool is_ended(State state) { return state == State::returned || state == State::threw; }
  State state(int rank) const { return states[static_cast<std::size_t>(rank)]; }
  /// Those of `ranks` in that state.
  std::vector<int> select(const std::vector<int>& ranks, State wanted) const;
  std::vector<int> all_in(State wanted) const;

  Duration time{};
  std::vector<State> states;
  std::vector<Obstacle> obstacles;
  /// Where each rank is that has not ended.
  std::vector<FindingSite> sites;
};

}  // namespace ranksim::harness
