#pragma once

#include "core/group/group_state.hpp"

// What the harness and the faults hear of a call in flight.
namespace ranksim::detail {

/// The call is about to read its tensors.
void tell_of_inputs(const RankContext& context, GroupId group, const Call& call);
/// The call has written them.
void tell_of_results(const RankContext& context, GroupId group, const Call& call);
void tell_faults_of_end(const RankContext& context, const Operation& operation);

}  // namespace ranksim::detail
