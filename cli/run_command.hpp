#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ranksim::cli {

enum ExitStatus : int { passed = 0, failed = 1, bad_input = 2, backend_unavailable = 3 };

/// The arguments of `ranksim run`, as typed.
struct RunArguments {
  std::vector<std::string> files;
  std::optional<std::string> backend;
  std::optional<std::string> ranks;
  std::optional<std::string> seed;
  bool json = false;
};

/// Throws UsageError for bad input, before anything has run, and BackendUnavailableError.
ExitStatus run_scenarios(const RunArguments& arguments);

}  // namespace ranksim::cli
