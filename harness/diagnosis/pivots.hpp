#pragma once

#include "harness/state/wait_graph.hpp"

namespace ranksim::harness {

/// A place in a cycle of waits at which one mistake would explain all of it.
struct Pivot {
  const WaitPoint* point;
  /// The one before it in the cycle, which waits for its side.
  const WaitPoint* rival;
  /// The waiters that would have made that mistake.
  std::vector<int> side{};
};

/// The side that the evidence is against, or all among which it does not decide.
std::vector<int> likeliest_culprits(std::vector<Pivot> pivots, bool trusts_lines);

}  // namespace ranksim::harness
