#pragma once

#include <map>
#include <vector>

#include "core/model/group_layout.hpp"
#include "core/model/members.hpp"

namespace ranksim::detail {

/// Long member lists, for ranks that share one process.
///
/// A group whose order follows no pattern does not shrink into ranges. On a cluster each member
/// holds its own copy of the list, but here those copies would add up to O(ranks²). So a split
/// sends such a list's index in this table, and its members share the one copy.
class SharedMembers {
 public:
  /// Equal lists get one index, so repeating a split does not grow the table.
  int add(const Members& members);
  const Members& at(int index) const { return lists_.at(static_cast<std::size_t>(index)); }

  /// `plan_tree`, which the members of a group would otherwise each work out. It keeps the last.
  const std::vector<TreeLinks>& tree_of(const Members& members, int ranks_per_host);

 private:
  std::vector<Members> lists_;
  std::vector<Members::Block> planned_;
  std::vector<TreeLinks> tree_;
  std::map<std::vector<Members::Block>, int> indices_;
};

}  // namespace ranksim::detail
