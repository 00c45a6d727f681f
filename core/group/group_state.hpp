#pragma once

#include <map>
#include <memory>

#include "core/platform/communicator.hpp"
#include "core/rank/rank_context.hpp"

namespace ranksim::detail {

struct GroupState final : RankResource {
  static constexpr std::string_view noun = "ProcessGroup";

  GroupState(RankContext& owner, GroupLayout group_layout)
      : RankResource(owner), layout(std::move(group_layout)) {}

  void join(std::unique_ptr<Communicator> connected) {
    communicator = std::move(connected);
    context->emit(GroupJoined{&layout});
  }

  Ref<GroupState> make_child(GroupLayout child_layout) const {
    auto child = make_resource<GroupState>(*context, std::move(child_layout));
    child->join(communicator->make_child(child->layout));
    return child;
  }

  GroupLayout layout;
  std::unique_ptr<Communicator> communicator;
  std::int64_t collectives_issued = 0;
  /// By a hash of the members, so that a second subgroup of the same ranks is another group.
  std::map<std::uint64_t, std::int64_t> subgroups_made;
};

}  // namespace ranksim::detail
