#pragma once

#include <ranksim/site.hpp>

namespace ranksim::detail {
[[noreturn, gnu::cold]] void broken_invariant(const char* what, Site site = Site::here());
}  // namespace ranksim::detail

/// Guards one of ranksim's own invariants, in every build type. A user's mistake is never one.
#define RANKSIM_ASSERT(condition) \
  ((condition) ? static_cast<void>(0) : ::ranksim::detail::broken_invariant(#condition))
