#include "core/group/shared_members.hpp"

namespace ranksim::detail {

int SharedMembers::add(const Members& members) {
  const auto [entry, is_new] =
      indices_.try_emplace(members.blocks(), static_cast<int>(lists_.size()));
  if (is_new) lists_.push_back(members);
  return entry->second;
}

}  // namespace ranksim::detail
