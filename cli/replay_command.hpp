#pragma once

#include "cli/common/flags.hpp"
#include "cli/common/replay_arguments.hpp"

namespace ranksim::cli {

/// Throws UsageError for bad input.
ExitStatus replay_file(const ReplayArguments& arguments);

}  // namespace ranksim::cli
