#pragma once

#include <ranksim/process_group.hpp>
#include <vector>

#include "core/model/group_layout.hpp"

namespace ranksim::detail {

/// All that the members of a subgroup work out from its list, without a word to each other. It
/// takes time in proportion to the list, so ranks that share a process may share one.
struct SubgroupPlan {
  /// `ranks` are ranks of `parent`.
  SubgroupPlan(std::vector<int> ranks, const Members& parent, int ranks_per_host);

  std::vector<int> parent_ranks;
  std::uint64_t name;
  Members members;
  std::vector<TreeLinks> tree;
};

/// `parent.subgroup_async`, for a plan that was made for that group, from ascending ranks. With
/// `is_blocking`, the caller waits for it at once.
GroupWork join_subgroup(const ProcessGroup& parent, const SubgroupPlan& plan,
                        const CallOptions& options, bool is_blocking);

/// The call with which a group begins, for one that was opened without it. It waits for every
/// member, like the start of an NCCL communicator.
Work begin_group(const ProcessGroup& group, const CallOptions& options, bool is_blocking = false);

/// A group of these ranks of `parent`, in this order, without waiting for any of them. The members'
/// groups of one name pair in the order made.
ProcessGroup open_subgroup(const ProcessGroup& parent, const std::vector<int>& ranks,
                           std::string_view name);

}  // namespace ranksim::detail
