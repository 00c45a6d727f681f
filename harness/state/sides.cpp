#include "harness/state/sides.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/support/text.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::harness {

Sides sides_of(const std::map<std::string, std::vector<int>>& ranks_by_words) {
  Sides sides;
  sides.reserve(ranks_by_words.size());
  for (const auto& [words, ranks] : ranks_by_words) sides.push_back({sorted_set(ranks), words});
  std::ranges::sort(sides);
  return sides;
}

std::vector<int> outvoted(const Sides& sides) {
  const auto votes_of = [](const Side& side) { return side.ranks.size(); };
  std::size_t largest = 0;
  for (const Side& side : sides) largest = std::max(largest, votes_of(side));
  const bool is_tie = std::ranges::count(sides, largest, votes_of) > 1;

  std::vector<int> culprits;
  for (const auto& [ranks, words] : sides) {
    if (is_tie || ranks.size() < largest)
      culprits.insert(culprits.end(), ranks.begin(), ranks.end());
  }
  return sorted_set(std::move(culprits));
}

std::vector<int> smallest_sides(const Sides& sides) {
  std::size_t smallest = SIZE_MAX;
  for (const auto& [ranks, words] : sides) {
    if (!ranks.empty()) smallest = std::min(smallest, ranks.size());
  }
  std::vector<int> culprits;
  for (const auto& [ranks, words] : sides) {
    if (ranks.size() == smallest) culprits.insert(culprits.end(), ranks.begin(), ranks.end());
  }
  return sorted_set(std::move(culprits));
}

std::string format_sides(const Sides& sides) {
  constexpr std::size_t shown_max = 3;
  std::string text;
  for (const auto& [ranks, words] : std::span(sides).first(std::min(sides.size(), shown_max)))
    text += fmt::format("{}{} on {}", text.empty() ? "" : "; ", words, detail::format_ranks(ranks));
  return sides.size() > shown_max ? text + "; and more" : text;
}

}  // namespace ranksim::harness
