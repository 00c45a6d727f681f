#pragma once

#include "cli/flags.hpp"
#include "cli/scenario_input.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim explore`, as typed.
struct ExploreArguments {
  std::string command;  ///< The program itself.
  std::string file;
  ScenarioFlags flags;
  std::optional<std::string> seeds;
  std::optional<std::string> jobs;
  std::optional<std::string> patience;
  std::string record;
  std::optional<std::string> record_dir;
  std::string shrunk;
  bool skips_shrinking = false;
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run.
ExitStatus explore_scenario(const ExploreArguments& arguments);

}  // namespace ranksim::cli
