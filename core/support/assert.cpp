#include "core/support/assert.hpp"

#include <fmt/core.h>

#include <cstdlib>

namespace ranksim::detail {

void broken_invariant(const char* what, Site site) {
  fmt::print(stderr, "{}:{}: this is a bug in ranksim: {}\n", site.file, site.line, what);
  std::abort();
}

}  // namespace ranksim::detail
