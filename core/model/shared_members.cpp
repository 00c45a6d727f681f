#include "core/model/shared_members.hpp"

namespace ranksim::detail {

const std::vector<TreeLinks>& SharedMembers::tree_of(const Members& members, int ranks_per_host) {
  if (planned_ != members.blocks()) {
    planned_ = members.blocks();
    tree_ = plan_tree(members.expand(), ranks_per_host);
  }
  return tree_;
}

int SharedMembers::add(const Members& members) {
  const auto [entry, is_new] =
      indices_.try_emplace(members.blocks(), static_cast<int>(lists_.size()));
  if (is_new) lists_.push_back(members);
  return entry->second;
}

}  // namespace ranksim::detail
