#pragma once

#include <fmt/core.h>

#include <optional>
#include <ranksim/errors.hpp>
#include <ranksim/options.hpp>
#include <string>
#include <vector>

#include "core/model/flag_values.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::cli {

enum ExitStatus : int { passed = 0, failed = 1, bad_input = 2, backend_unavailable = 3 };

/// `parse(text)`, with the flag's name before its UsageError.
template <class Parse>
auto parse_flag(std::string_view flag, const std::string& text, Parse parse) {
  try {
    return parse(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}: {}", flag, error.what()));
  }
}

template <class Parse>
auto parse_flag(std::string_view flag, const std::optional<std::string>& text, Parse parse) {
  return text ? std::optional(parse_flag(flag, *text, parse)) : std::nullopt;
}

// Parsers for `parse_flag`.

template <class Choice>
auto among(std::vector<std::pair<std::string_view, Choice>> choices) {
  return [choices = std::move(choices)](std::string_view text) {
    std::vector<std::string_view> names;
    names.reserve(choices.size());
    for (const auto& [name, choice] : choices) names.push_back(name);
    return choices[detail::parse_choice(text, names)].second;
  };
}

inline auto between(int low, int high) {
  return [=](std::string_view text) { return detail::parse_between(text, low, high); };
}

}  // namespace ranksim::cli
