#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

namespace ranksim::harness {

/// Ranks that share a line of the report.
template <class Item>
struct Fold {
  const Item* item;
  std::vector<int> ranks;
};

/// For items in the order of their ranks. Folds come in the order in which each first appears.
template <class Item, class KeyOf>
std::vector<Fold<Item>> fold_ranks(const std::vector<Item>& items, KeyOf key_of) {
  std::vector<Fold<Item>> folds;
  std::map<decltype(key_of(items.front())), std::size_t> index;
  for (const Item& item : items) {
    const auto [entry, is_new] = index.try_emplace(key_of(item), folds.size());
    if (is_new) folds.push_back({&item, {}});
    std::vector<int>& ranks = folds[entry->second].ranks;
    if (ranks.empty() || ranks.back() != item.rank) ranks.push_back(item.rank);
  }
  return folds;
}

/// Those that a list of at most `count_max` shows.
template <class Item>
std::span<const Item> first_few(const std::vector<Item>& items, std::size_t count_max) {
  return {items.data(), std::min(items.size(), count_max)};
}

}  // namespace ranksim::harness
