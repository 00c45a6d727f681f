#include "harness/state/fault_state.hpp"

#include <algorithm>

#include "core/model/faults.hpp"
#include "core/support/assert.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::harness {

bool FiredFault::hits(int rank) const { return is_among(rank, ranks); }

std::size_t FiredFault::hits_among(const std::vector<int>& some) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(some, [&](int rank) { return hits(rank); }));
}

void FaultState::record(const detail::FaultFired& fired, Duration time, const Options& options,
                        bool met_writes) {
  fired_.push_back({*fired.fault, fired.origin, detail::ranks_hit_by(*fired.fault, options), time,
                    fired.end, met_writes, std::string(fired.accident)});
  RANKSIM_ASSERT(std::ranges::is_sorted(fired_.back().ranks));
}

}  // namespace ranksim::harness
