#pragma once

#include <ranksim/replay.hpp>

#include "harness/recording/recording.hpp"

namespace ranksim::scenarios {

/// `replay_scenario`, for a recording that was loaded from `path`.
Replay replay_self_contained(const harness::Recording& recording, const std::string& path,
                             const ReplayOptions& options, emulator::Pulse* pulse = nullptr);

}  // namespace ranksim::scenarios
