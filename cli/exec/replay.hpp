#pragma once

#include <ranksim/replay.hpp>

#include "cli/common/replay_arguments.hpp"
#include "harness/recording/recording.hpp"

namespace ranksim::cli {

/// As a shell would take it.
std::string command_line(const std::vector<std::string>& words);

/// For a recording of `ranksim exec`. It runs the arguments' command, and never the recorded one.
Replay replay_exec(const harness::Recording& recording, const ReplayArguments& arguments,
                   const ReplayOptions& options);

}  // namespace ranksim::cli
