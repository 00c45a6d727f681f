#include "harness/checks/check.hpp"

#include <algorithm>

namespace ranksim::harness {

std::vector<int> outvoted(const std::vector<std::vector<int>>& sides) {
  std::size_t largest = 0;
  for (const auto& side : sides) largest = std::max(largest, side.size());
  const bool is_tie = std::ranges::count(sides, largest, &std::vector<int>::size) > 1;

  std::vector<int> culprits;
  for (const auto& side : sides) {
    if (is_tie || side.size() < largest) culprits.insert(culprits.end(), side.begin(), side.end());
  }
  std::ranges::sort(culprits);
  culprits.erase(std::ranges::unique(culprits).begin(), culprits.end());
  return culprits;
}

}  // namespace ranksim::harness
