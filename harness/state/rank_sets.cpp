#include "harness/state/rank_sets.hpp"

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "core/support/assert.hpp"

namespace ranksim::harness {

std::vector<int> outvoted(const std::vector<std::vector<int>>& sides) {
  std::size_t largest = 0;
  for (const auto& side : sides) largest = std::max(largest, side.size());
  const bool is_tie = std::ranges::count(sides, largest, &std::vector<int>::size) > 1;

  std::vector<int> culprits;
  for (const auto& side : sides) {
    if (is_tie || side.size() < largest) culprits.insert(culprits.end(), side.begin(), side.end());
  }
  return sorted_set(std::move(culprits));
}

std::vector<int> smallest_sides(const std::vector<std::vector<int>>& sides) {
  std::size_t smallest = SIZE_MAX;
  for (const auto& side : sides) {
    if (!side.empty()) smallest = std::min(smallest, side.size());
  }
  std::vector<int> culprits;
  for (const auto& side : sides) {
    if (side.size() == smallest) culprits.insert(culprits.end(), side.begin(), side.end());
  }
  return sorted_set(std::move(culprits));
}

std::vector<int> sorted_set(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

std::vector<int> without(const std::vector<int>& ranks, const std::vector<int>& others) {
  RANKSIM_ASSERT(std::ranges::is_sorted(ranks) && std::ranges::is_sorted(others));
  std::vector<int> rest;
  std::ranges::set_difference(ranks, others, std::back_inserter(rest));
  return rest;
}

}  // namespace ranksim::harness
