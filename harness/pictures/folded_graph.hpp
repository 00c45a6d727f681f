#pragma once

#include <ranksim/report.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace ranksim::harness {

/// A finding's waits, with alike ranks folded into one node.
struct FoldedGraph {
  static constexpr std::size_t nodes_max = 10;

  struct Node {
    std::vector<int> ranks{};  ///< Ascending.
    bool is_culprit = false;
    /// A few: what its ranks wait in, or else what they were doing.
    std::vector<std::string> lines{};
  };

  std::vector<Node> nodes{};
  /// From a node with a rank that waits, to one with a rank that it waits for.
  std::set<std::pair<std::size_t, std::size_t>> edges{};
};

/// It blurs the differences between waits only as far as it takes to get down to a few nodes.
FoldedGraph fold_waits(const Finding& finding, int ranks);

}  // namespace ranksim::harness
