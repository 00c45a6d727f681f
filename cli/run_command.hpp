#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim run`, as typed.
struct RunArguments {
  std::string command;  ///< The program itself.
  std::vector<std::string> files;
  std::optional<std::string> backend;
  std::optional<std::string> ranks;
  std::optional<std::string> seed;
  std::optional<std::string> timeout;
  bool share_gpu = false;
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run, and BackendUnavailableError.
ExitStatus run_scenarios(const RunArguments& arguments);

}  // namespace ranksim::cli
