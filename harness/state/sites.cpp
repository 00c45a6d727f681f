#include "harness/state/sites.hpp"

#include <fmt/core.h>

#include <string_view>

namespace ranksim::harness {

bool is_same_line(Site left, Site right) {
  return left.line == right.line &&
         (left.file == right.file || std::string_view(left.file) == right.file);
}

std::string format_site(Site site) { return fmt::format("{}:{}", site.file, site.line); }

}  // namespace ranksim::harness
