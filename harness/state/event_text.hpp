#pragma once

#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// "rank 3", or "the launcher".
std::string process_name(int rank);

/// The program's line that the event names, if any. It is valid only for as long as the event is.
Site site_in(const detail::Event& event);

/// What happened and where. An event without a line gets that of the rank's last call.
FindingSite describe(const detail::Event& event, const JobState& job);

}  // namespace ranksim::harness
