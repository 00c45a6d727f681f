#pragma once

#include <ranksim/replay.hpp>

#include "cli/common/flags.hpp"
#include "cli/common/scenario_input.hpp"
#include "cli/common/search_flags.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim exec`, as typed.
struct ExecArguments {
  std::string command;  ///< The program itself.
  std::vector<std::string> words;
  std::string scenario;
  ScenarioFlags flags;
  std::optional<std::string> patience;
  SearchFlags search;
  RunFiles outputs;
  std::string report;
  bool json = false;
  bool has_no_gpus = false;
  /// A descriptor, through which the Python package forks the ranks.
  int fork_server = -1;
  /// A file that takes the report's text, or else the complaint about bad input.
  std::string text;
};

/// Throws UsageError for bad input, before anything has run.
ExitStatus exec_ranks(const ExecArguments& arguments);

}  // namespace ranksim::cli
