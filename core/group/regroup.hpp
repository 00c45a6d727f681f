#pragma once

#include <ranksim/process_group.hpp>

namespace ranksim::detail {

/// `Rank::regroup`. `rounds` counts the roll calls so far, and is the same on all of `world`.
ProcessGroup regroup_survivors(const Ref<GroupState>& world, std::int64_t& rounds,
                               const CallOptions& options);

}  // namespace ranksim::detail
