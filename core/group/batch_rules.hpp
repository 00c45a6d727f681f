#pragma once

#include "core/group/work_state.hpp"

namespace ranksim::detail {

/// Rejects what only a whole batch can show: a send to oneself without its receive, and a receive
/// into memory that another send or receive is using at the same time.
void check_batch(const WorkState& batch, Site site);

}  // namespace ranksim::detail
