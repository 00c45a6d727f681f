#pragma once

#include "core/group/group_state.hpp"

// Tells the checks of the memory that calls leave undefined.
namespace ranksim::detail {

void note_failed_outputs(const RankContext& context, GroupId group, const Operation& operation);

/// A reduction whose output is a part of its input may use the rest of that as it likes.
inline bool may_spoil_its_input(const Call& call) {
  return call.type().reduces && is_wide(call.type().input);
}
void note_rest_of_input(const RankContext& context, GroupId group, const Call& call);

}  // namespace ranksim::detail
