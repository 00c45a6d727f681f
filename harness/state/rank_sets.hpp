#pragma once

#include <vector>

namespace ranksim::harness {

/// Where ranks disagree, the culprits are all but the largest side, or everyone on a tie.
std::vector<int> outvoted(const std::vector<std::vector<int>>& sides);

/// Where any one side could have avoided the trouble, the culprits are those of the smallest.
std::vector<int> smallest_sides(const std::vector<std::vector<int>>& sides);

/// Ascending, and each once.
std::vector<int> sorted_set(std::vector<int> ranks);
/// For ascending lists.
std::vector<int> without(const std::vector<int>& ranks, const std::vector<int>& others);

}  // namespace ranksim::harness
