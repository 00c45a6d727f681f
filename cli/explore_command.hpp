#pragma once

#include "cli/common/flags.hpp"
#include "cli/common/scenario_input.hpp"
#include "cli/common/search_flags.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim explore`, as typed.
struct ExploreArguments {
  std::string command;  ///< The program itself.
  std::string file;
  ScenarioFlags flags;
  SearchFlags search;
  std::optional<std::string> patience;
  std::string record;
  std::string shrunk;
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run.
ExitStatus explore_scenario(const ExploreArguments& arguments);

}  // namespace ranksim::cli
