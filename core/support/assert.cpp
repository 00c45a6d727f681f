#include "core/support/assert.hpp"

#include <fmt/core.h>

#include <csignal>
#include <cstdlib>

namespace ranksim::detail {

void broken_invariant(const char* what, Site site) {
  fmt::print(stderr, "{}:{}: this is a bug in ranksim: {}\n", site.file, site.line, what);
  // It must not pass for the death of the rank that is running.
  std::signal(SIGABRT, SIG_DFL);
  std::abort();
}

}  // namespace ranksim::detail
