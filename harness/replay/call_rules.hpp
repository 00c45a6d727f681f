#pragma once

#include <fmt/core.h>

#include <stdexcept>

#include "harness/replay/steps.hpp"

namespace ranksim::harness {

/// Throws a std::invalid_argument, "expected ...", unless the rule holds.
template <class... Values>
void expect_that(bool holds, fmt::format_string<Values...> rule, Values&&... values) {
  if (holds) return;
  throw std::invalid_argument("expected " + fmt::format(rule, std::forward<Values>(values)...));
}

/// Throws in that way for calls that the member at `place` in a group of `size` could not have
/// issued together. The algorithms take all of this for granted.
void require_issuable(const std::vector<step::Call>& calls, int place, int size);

}  // namespace ranksim::harness
