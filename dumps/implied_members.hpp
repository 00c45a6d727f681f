#pragma once

#include "dumps/job.hpp"

namespace ranksim::dumps {

/// A member that left no dump, or never called, does not name its group. Where an inferred group is
/// stuck, and short of just as many ranks as the groups beside it leave over, this adds those.
void add_implied_members(Job& job);

}  // namespace ranksim::dumps
