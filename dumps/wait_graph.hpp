#pragma once

#include "dumps/survey.hpp"
#include "harness/diagnosis/digraph.hpp"

namespace ranksim::dumps {

/// A meeting that cannot take place. Its arrivals are the ranks that have nothing to do before it.
struct Blockage : Meeting {
  /// All that it waits for.
  std::vector<int> awaited() const;

  /// They have issued it, behind another call that is stuck.
  std::vector<int> behind{};
};

/// Who waits for whom, once each rank has gone through its open calls in order as far as it can.
class WaitGraph {
 public:
  enum class Standing {
    idle,     ///< In no call.
    waiting,  ///< At a blockage.
    held,     ///< Its device has not begun a call that its peers have begun.
    missing,
    unknown,  ///< Its dump cannot be trusted, or it is stuck for no reason that shows.
  };

  WaitGraph(const Job& job, const Survey& survey);

  Standing standing(int rank) const { return standings_[static_cast<std::size_t>(rank)]; }
  /// The oldest first.
  const std::vector<Blockage>& blockages() const { return blockages_; }
  /// Meetings that are unfinished although all have come and agree; the first of each group.
  const std::vector<Meeting>& unhindered() const { return unhindered_; }

  /// The ranks of that standing that some blockage waits for.
  std::vector<int> awaited(Standing standing) const;
  /// These ranks, and all that wait for one of them, through any number of others.
  std::vector<int> with_waiters(std::vector<int> ranks) const;
  /// The ranks that lie on a cycle, or between two.
  std::vector<int> on_cycles() const;
  /// The blockages of a cycle that has the fewest. Empty if there is none.
  std::vector<Blockage> shortest_cycle() const;

 private:
  void connect();

  std::vector<int> ranks_among(const std::vector<bool>& nodes) const;

  std::vector<Standing> standings_;
  std::vector<Blockage> blockages_;
  std::vector<Meeting> unhindered_;
  /// Its vertices are the ranks, and then the blockages.
  harness::Digraph waits_{0};
};

}  // namespace ranksim::dumps
