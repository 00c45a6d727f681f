#pragma once

#include <ranksim/report.hpp>

namespace ranksim::harness {

/// A finding's sites, folded into a few lines for people.
struct SiteLines {
  struct Line {
    const FindingSite* site;
    std::vector<int> ranks;
    std::string note;
  };

  std::vector<Line> lines;
  /// Says how many did not fit, if any did not.
  std::string remainder;
};

SiteLines fold_sites(const std::vector<FindingSite>& sites, std::size_t lines_max);

}  // namespace ranksim::harness
