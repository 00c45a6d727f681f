#pragma once

#include <map>
#include <string>
#include <vector>

namespace ranksim::harness {

/// Where ranks disagree: those that did alike, and the words for what they did.
struct Side {
  friend auto operator<=>(const Side&, const Side&) = default;

  std::vector<int> ranks;
  std::string words{};
};
using Sides = std::vector<Side>;

/// In the order of their lowest ranks.
Sides sides_of(const std::map<std::string, std::vector<int>>& ranks_by_words);

/// The culprits are all but the largest side, or everyone on a tie.
std::vector<int> outvoted(const Sides& sides);
/// Where any one side could have avoided the trouble, the culprits are those of the smallest.
std::vector<int> smallest_sides(const Sides& sides);

/// "sum on ranks 0-2; max on rank 3", for the first few.
std::string format_sides(const Sides& sides);

}  // namespace ranksim::harness
