#pragma once

#include "cli/common/flags.hpp"

namespace ranksim::cli {

/// The arguments of `ranksim import`, as typed.
struct ImportArguments {
  std::string command;  ///< The program itself.
  std::string folder;
  std::string output;  ///< Empty for standard output.
  std::optional<std::string> ranks;
  bool json = false;
};

/// It passes once it has made a scenario, whatever that finds. Throws UsageError for bad input.
ExitStatus import_dumps(const ImportArguments& arguments);

}  // namespace ranksim::cli
