#pragma once

#include <ranksim/replay.hpp>

#include "harness/recording/recording.hpp"

namespace ranksim::cli {

/// As a shell would take it.
std::string command_line(const std::vector<std::string>& words);

/// For a recording of `ranksim exec`. It runs `words`, and never the recorded command.
Replay replay_exec(const harness::Recording& recording, const std::string& file,
                   const std::vector<std::string>& words, const ReplayOptions& options);

}  // namespace ranksim::cli
