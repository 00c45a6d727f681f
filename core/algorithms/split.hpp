#pragma once

#include <optional>

#include "core/algorithms/collective.hpp"

namespace ranksim::detail {

class SharedMembers;

/// Gathers colors and keys up a binomial tree, sorts them at rank 0, and scatters the new groups
/// back down: O(ranks log ranks) bytes in all, where an all_gather would take O(ranks²).
Steps tree_split(const Collective& call, int ranks_per_host, SharedMembers* shared,
                 std::optional<GroupLayout>& result);

}  // namespace ranksim::detail
