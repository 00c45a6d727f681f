#pragma once

#include <ranksim/replay.hpp>

#include "harness/recording/recording.hpp"
#include "harness/run/run_hooks.hpp"

namespace ranksim::harness {

struct Replayed {
  Replay replay;
  Outcome outcome;
};

/// `program` is not used for the record of a real run. `pulse` hears a replay that is neither
/// stopped nor forked.
Replayed replay_recording(const Recording& recording, const detail::Program& program,
                          const ReplayOptions& options, emulator::Pulse* pulse = nullptr);

/// How the run compares with its recording, in a line or two.
std::string format_comparison(const Replay& replay);

/// The flags that lead to the first finding, in a line. Empty if there is none.
std::string format_ways_in(const Report& report);

}  // namespace ranksim::harness
