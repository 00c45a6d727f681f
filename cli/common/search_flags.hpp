#pragma once

#include <optional>
#include <ranksim/search.hpp>
#include <string>

namespace ranksim::cli {

/// The flags that `explore` and `exec` have in common for a search, as typed.
struct SearchFlags {
  /// Throws UsageError.
  SearchOptions read() const;

  std::optional<std::string> seeds;
  std::optional<std::string> jobs;
  std::optional<std::string> record_dir;
  bool skips_shrinking = false;
};

}  // namespace ranksim::cli
