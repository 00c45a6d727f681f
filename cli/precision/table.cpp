#include "cli/precision/table.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/numerics/convert.hpp"

namespace ranksim::cli {
namespace {

constexpr std::string_view row_layout =
    "{:<12}{:<10}{:>7}{:>11}{:>11}{:>11}{:>11}{:>8}{:>13}  {}\n";

std::string_view name_of(Algorithm algorithm) {
  return algorithm == Algorithm::ring ? "ring" : algorithm == Algorithm::tree ? "tree" : "auto";
}

std::string_view name_of(Numerics numerics) { return numerics == Numerics::nccl ? "nccl" : "hccl"; }

std::string percentage(double share) {
  return share == 0 ? "-" : fmt::format("{:.3g}%", 100 * share);
}

/// JSON has no NaN or infinity, so those are strings, as in reports.
std::string json_number(double number) {
  return std::isfinite(number) ? fmt::format("{}", number)
                               : '"' + detail::format_scalar(number) + '"';
}

}  // namespace

std::string table_heading(const Trial& trial) {
  const auto [low, high] = trial.values;
  return fmt::format("{} of {}, with {} numerics\n", name_of(trial.op),
                     low == high ? fmt::format("the value {}", low)
                                 : fmt::format("values from {} to {}", low, high),
                     name_of(trial.numerics)) +
         fmt::format(row_layout, "dtype", "algorithm", "ranks", "cast error", "rms error",
                     "max error", "overflows", "zeroed", "max / ranks", "worst element");
}

std::string table_row(const Trial& trial, const Outcome& outcome) {
  const auto error = [&](double share) {
    return outcome.overflowed == 1 ? "-" : share == 0 ? "0" : fmt::format("{:.1e}", share);
  };
  return fmt::format(row_layout, name_of(trial.dtype), name_of(trial.algorithm), trial.ranks,
                     error(outcome.cast_error), error(outcome.rms_error), error(outcome.max_error),
                     percentage(outcome.overflowed), percentage(outcome.flushed_to_zero),
                     fmt::format("{:.5g}", max_per_rank(trial)),
                     fmt::format("{:.9g} for {:.9g}", outcome.worst_result, outcome.worst_exact));
}

std::string json_row(const Trial& trial, const Outcome& outcome) {
  std::string row =
      fmt::format(R"({{"dtype":"{}","algorithm":"{}","ranks":{},"op":"{}","numerics":"{}")",
                  name_of(trial.dtype), name_of(trial.algorithm), trial.ranks, name_of(trial.op),
                  name_of(trial.numerics));
  const std::initializer_list<std::pair<std::string_view, double>> numbers{
      {"low", trial.values.low},
      {"high", trial.values.high},
      {"cast_error", outcome.cast_error},
      {"rms_error", outcome.rms_error},
      {"max_error", outcome.max_error},
      {"overflowed", outcome.overflowed},
      {"zeroed", outcome.flushed_to_zero},
      {"max_per_rank", max_per_rank(trial)},
      {"worst_result", outcome.worst_result},
      {"worst_exact", outcome.worst_exact}};
  for (const auto& [key, number] : numbers) {
    // Errors are of the elements that did not overflow.
    const bool is_unknown = outcome.overflowed == 1 && key.ends_with("_error");
    row += fmt::format(R"(,"{}":{})", key, is_unknown ? "null" : json_number(number));
  }
  return row + "}\n";
}

}  // namespace ranksim::cli
