#pragma once

#include <ranksim/replay.hpp>

#include "harness/run/run_hooks.hpp"

namespace ranksim::harness {

/// For a Watcher, at its event. It disturbs nothing. `controls` is null while the world is made.
Snapshot snapshot_of(std::uint64_t number, const detail::Event& event, const JobState& job,
                     emulator::Controls* controls);

// For other processes of this build.
std::string to_bytes(const Snapshot& snapshot);
Snapshot snapshot_from(std::string_view bytes);

}  // namespace ranksim::harness
