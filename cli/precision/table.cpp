#include "cli/precision/table.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/model/option_names.hpp"
#include "core/numerics/convert.hpp"

namespace ranksim::cli {
namespace {

constexpr std::string_view row_layout =
    "{:<12}{:<10}{:>7}{:>11}{:>11}{:>11}{:>11}{:>8}{:>13}  {}\n";

template <class Enum>
std::string_view word_for(Enum value) {
  return detail::names_of_all<Enum>.at(static_cast<std::size_t>(value));
}

std::string percentage(double share) {
  return share == 0 ? "-" : fmt::format("{:.3g}%", 100 * share);
}

/// JSON has no NaN or infinity, so those are strings, as in reports.
nlohmann::ordered_json json_number(double number) {
  if (std::isfinite(number)) return number;
  return detail::format_scalar(number);
}

}  // namespace

std::string table_heading(const Trial& trial) {
  const auto [low, high] = trial.values;
  return fmt::format("{} of {}, with {} numerics\n", name_of(trial.op),
                     low == high ? fmt::format("the value {}", low)
                                 : fmt::format("values from {} to {}", low, high),
                     word_for(trial.numerics)) +
         fmt::format(row_layout, "dtype", "algorithm", "ranks", "cast error", "rms error",
                     "max error", "overflows", "zeroed", "max / ranks", "worst element");
}

std::string table_row(const Trial& trial, const Outcome& outcome) {
  const auto error = [&](double share) {
    return outcome.overflowed == 1 ? "-" : share == 0 ? "0" : fmt::format("{:.1e}", share);
  };
  return fmt::format(row_layout, name_of(trial.dtype), word_for(trial.algorithm), trial.ranks,
                     error(outcome.cast_error), error(outcome.rms_error), error(outcome.max_error),
                     percentage(outcome.overflowed), percentage(outcome.flushed_to_zero),
                     fmt::format("{:.5g}", max_per_rank(trial)),
                     fmt::format("{:.9g} for {:.9g}", outcome.worst_result, outcome.worst_exact));
}

std::string json_row(const Trial& trial, const Outcome& outcome) {
  // Errors are of the elements that did not overflow.
  const auto error = [&](double share) {
    return outcome.overflowed == 1 ? nullptr : json_number(share);
  };
  const nlohmann::ordered_json row{{"dtype", name_of(trial.dtype)},
                                   {"algorithm", word_for(trial.algorithm)},
                                   {"ranks", trial.ranks},
                                   {"op", name_of(trial.op)},
                                   {"numerics", word_for(trial.numerics)},
                                   {"low", trial.values.low},
                                   {"high", trial.values.high},
                                   {"cast_error", error(outcome.cast_error)},
                                   {"rms_error", error(outcome.rms_error)},
                                   {"max_error", error(outcome.max_error)},
                                   {"overflowed", outcome.overflowed},
                                   {"zeroed", outcome.flushed_to_zero},
                                   {"max_per_rank", max_per_rank(trial)},
                                   {"worst_result", json_number(outcome.worst_result)},
                                   {"worst_exact", json_number(outcome.worst_exact)}};
  return row.dump() + "\n";
}

}  // namespace ranksim::cli
