#pragma once

#include <ranksim/replay.hpp>

#include "cli/common/flags.hpp"
#include "cli/common/scenario_input.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim run`, as typed.
struct RunArguments {
  std::string command;  ///< The program itself.
  std::vector<std::string> files;
  ScenarioFlags flags;
  std::optional<std::string> backend;
  std::optional<std::string> patience;
  RunFiles outputs;
  bool share_gpu = false;
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run, and BackendUnavailableError.
ExitStatus run_scenarios(const RunArguments& arguments);

}  // namespace ranksim::cli
