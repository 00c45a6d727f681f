#pragma once

#include <ranksim/site.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ranksim::python {

/// A Site whose file lasts as long as the process.
Site lasting_site(const std::string& file, int line);

/// Where a rank's Python keeps the code that is not the user's. Each is the start of a path.
struct Folders {
  /// Python's own, PyTorch's and ours, which a finding never points to.
  std::vector<std::string> hidden;
  /// Other installed packages, which will do if nothing else is on the stack.
  std::vector<std::string> installed;
  /// Paths below it are shown without it.
  std::string base;
};

/// The user's innermost line in what Python's faulthandler has printed, as `_sites.py` picks it
/// from a live stack.
Site site_in_dump(std::string_view dump, const Folders& folders);

}  // namespace ranksim::python
