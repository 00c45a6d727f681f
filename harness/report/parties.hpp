#pragma once

#include <ranksim/report.hpp>

namespace ranksim::harness {

/// A finding's culprits, its victims or the others, with their sites folded into a few lines.
struct Party {
  struct Line {
    FindingSite site;
    std::vector<int> ranks;
  };

  std::string role;
  /// Empty for the others.
  std::vector<int> ranks;
  std::vector<Line> lines{};
  /// Says how many lines did not fit, if any did not.
  std::string remainder{};
};

/// Those that it has. Others who come after culprits or victims get only that many lines.
std::vector<Party> parties_of(const Finding& finding, std::size_t others_lines_max);

}  // namespace ranksim::harness
