#include "harness/state/rank_sets.hpp"

#include <algorithm>
#include <iterator>

#include "core/support/assert.hpp"

namespace ranksim::harness {

std::vector<int> sorted_set(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

bool is_among(int rank, const std::vector<int>& ranks) {
  return std::ranges::binary_search(ranks, rank);
}

std::vector<int> united(std::vector<int> ranks, const std::vector<int>& others) {
  ranks.insert(ranks.end(), others.begin(), others.end());
  return sorted_set(std::move(ranks));
}

std::vector<int> without(const std::vector<int>& ranks, const std::vector<int>& others) {
  RANKSIM_ASSERT(std::ranges::is_sorted(ranks) && std::ranges::is_sorted(others));
  std::vector<int> rest;
  std::ranges::set_difference(ranks, others, std::back_inserter(rest));
  return rest;
}

}  // namespace ranksim::harness
