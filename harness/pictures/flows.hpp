#pragma once

#include <vector>

#include "harness/pictures/timeline.hpp"

namespace ranksim::harness {

/// At most one flow into a span for each of its meetings, and none into a call that did not finish.
std::vector<Flow> find_flows(const std::vector<Span>& spans);

}  // namespace ranksim::harness
