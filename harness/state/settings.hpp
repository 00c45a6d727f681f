#pragma once

#include <algorithm>
#include <array>

#include "core/model/options.hpp"

// What the options say about the checks.
namespace ranksim::harness {

using detail::is_real;

/// No finding of its own: dropped, the order of a program's lines has no say in a deadlock's blame.
inline constexpr std::string_view line_order_check = "line_order";

/// The kinds that no run under `shapes_only` looks for.
inline constexpr auto kinds_needing_values = std::to_array<std::string_view>(
    {"corruption", "divergence", "non_finite", "overflow", "precision", "batches", "no_update"});

inline bool lacks_values_for(std::string_view kind, const Options& options) {
  return options.shapes_only && std::ranges::count(kinds_needing_values, kind) > 0;
}

inline bool is_added(std::string_view kind, const Options& options) {
  return std::ranges::count(options.checks.add, kind) > 0;
}

inline bool is_dropped(std::string_view kind, const Options& options) {
  return std::ranges::count(options.checks.drop, kind) > 0 || lacks_values_for(kind, options);
}

}  // namespace ranksim::harness
