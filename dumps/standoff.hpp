#pragma once

#include "dumps/wait_graph.hpp"

namespace ranksim::dumps {

/// The part of the job's trouble that the dumps explain, which is what a scenario replays.
struct Standoff {
  enum class Cause {
    none,     ///< Nothing is stuck.
    unclear,  ///< The evidence is too thin to blame anyone.
    dispute,  ///< Calls that pair differ.
    absence,  ///< Ranks wait for ranks that are in no call.
    cycle,    ///< Ranks wait for each other.
    silence,  ///< Ranks wait only for ranks without a dump.
  };

  static Standoff of(const Job& job, const Survey& survey, const WaitGraph& graph);

  Cause cause = Cause::none;
  /// The calls at which ranks wait because of it. The nearest to the cause come first.
  std::vector<Blockage> blockages{};
  /// For an absence or a silence, the ranks that are waited for.
  std::vector<int> suspects{};
  /// Whether the suspects are replayed as hung, and otherwise as having returned.
  bool suspects_hang = false;
  /// Ranks that are waited for too, but of which nothing can be concluded.
  std::vector<int> bystanders{};
  /// Whether the two largest sides are equal.
  bool is_tie = false;
  /// Where no vote decides, the ranks that stray from what the groups beside theirs did.
  std::vector<int> likelier{};
  /// The ranks that wait, if they are fewer than the suspects.
  std::vector<int> outvoted{};
};

}  // namespace ranksim::dumps
