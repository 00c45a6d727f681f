#pragma once

#include <fmt/core.h>

#include <optional>
#include <ranksim/errors.hpp>
#include <string>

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

}  // namespace ranksim::cli
