#pragma once

#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// The program's line that the event names, if any. It is valid only for as long as the event is.
Site site_in(const detail::Event& event);

/// What an event of that index in `Event::Detail` says of its rank: "began to wait".
std::string_view phrase_of(std::size_t kind);

/// What happened and where. An event without a line gets that of the rank's last call.
FindingSite describe(const detail::Event& event, const JobState& job);

}  // namespace ranksim::harness
