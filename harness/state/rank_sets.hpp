#pragma once

#include <utility>
#include <vector>

// A set of ranks is an ascending list.
namespace ranksim::harness {

/// Ascending, and each once.
std::vector<int> sorted_set(std::vector<int> ranks);

/// The set of each item's `rank`.
template <class Items>
std::vector<int> ranks_of(const Items& items) {
  std::vector<int> ranks;
  ranks.reserve(items.size());
  for (const auto& item : items) ranks.push_back(item.rank);
  return sorted_set(std::move(ranks));
}

bool is_among(int rank, const std::vector<int>& ranks);
std::vector<int> united(std::vector<int> ranks, const std::vector<int>& others);
std::vector<int> without(const std::vector<int>& ranks, const std::vector<int>& others);

}  // namespace ranksim::harness
