#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ranksim::cli {

/// The arguments of `ranksim replay`, as typed.
struct ReplayArguments {
  std::string file;
  std::vector<std::string> words;
  std::optional<std::string> stop_at;
  std::string trace;
  std::string html;
  bool traps = false;
  bool json = false;
};

}  // namespace ranksim::cli
