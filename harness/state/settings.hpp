#pragma once

#include <algorithm>

#include "core/model/options.hpp"

// What the options say about the checks.
namespace ranksim::harness {

using detail::is_real;

/// No finding of its own: dropped, the order of a program's lines has no say in a deadlock's blame.
inline constexpr std::string_view line_order_check = "line_order";

inline bool is_added(std::string_view kind, const Options& options) {
  return std::ranges::count(options.checks.add, kind) > 0;
}

inline bool is_dropped(std::string_view kind, const Options& options) {
  return std::ranges::count(options.checks.drop, kind) > 0;
}

}  // namespace ranksim::harness
