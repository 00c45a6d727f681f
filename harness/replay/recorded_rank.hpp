#pragma once

#include "core/context/rank_context.hpp"
#include "harness/replay/script.hpp"

namespace ranksim::harness {

/// The rank program of a reenactment: takes the rank's steps, each no sooner than the real rank
/// did. Where they end without an `end`, it blocks for good. `stuck` counts the ranks that are
/// waiting for a call which the real rank had left behind.
void act(detail::RankContext& context, const Script::Attempt& attempt, int& stuck);

}  // namespace ranksim::harness
