#pragma once

#include <span>
#include <variant>

#include "cli/bench/command.hpp"
#include "cli/exec/command.hpp"
#include "cli/explore_command.hpp"
#include "cli/import_command.hpp"
#include "cli/precision/command.hpp"
#include "cli/replay_command.hpp"
#include "cli/run_command.hpp"
#include "cli/store_command.hpp"

namespace ranksim::cli {

/// What the command line asks for. A status says that its help, version or mistake has been
/// printed, and nothing is left to do.
using Request =
    std::variant<ExitStatus, RunArguments, ExploreArguments, ExecArguments, ReplayArguments,
                 ImportArguments, PrecisionArguments, BenchArguments, StoreArguments>;

/// It may also throw UsageError.
Request read_command_line(std::span<char*> argv);

}  // namespace ranksim::cli
