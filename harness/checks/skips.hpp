#pragma once

#include "harness/checks/check.hpp"

namespace ranksim::harness {

/// For a finding that arose after some rank had skipped the test. That rank leaves its peers
/// waiting or out of step, which is no failure; what they do to each other still is.
bool follows_from_a_skip(const Finding& finding, const JobState& job);

}  // namespace ranksim::harness
