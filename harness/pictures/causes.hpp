#pragma once

#include <vector>

#include "harness/pictures/event_index.hpp"
#include "harness/pictures/timeline.hpp"

namespace ranksim::harness {

/// Places the report's findings, and those that restarted the job, among the spans. Errors come
/// first.
std::vector<Cause> find_causes(const Report& report, const std::vector<Span>& spans,
                               const EventIndex& events);

}  // namespace ranksim::harness
