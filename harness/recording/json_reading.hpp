#pragma once

#include <fmt/core.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <stdexcept>
#include <utility>

#include "harness/recording/json_text.hpp"

// For JSON from a file. Each throws a std::exception that says what it expected.
namespace ranksim::harness {

/// Refuses what is nested too deeply or has too many parts, before any of it is built.
Json parse_within_limits(std::string_view text);

[[noreturn]] void expected(std::string_view what, const Json& json);

std::size_t place_among(std::span<const std::string_view> names, const Json& json);

/// Puts the field's name before the cause, if `read` throws.
template <class Read>
void naming_the_field(std::string_view name, const Read& read) {  // NOLINT(misc-no-recursion)
  try {
    read();
  } catch (const std::exception& error) {
    throw std::invalid_argument(fmt::format("{}: {}", name, error.what()));
  }
}

/// nlohmann's own conversion would wrap a number around, or cut its fraction off.
template <class Integer>
Integer integer_from_json(const Json& json) {
  if constexpr (std::is_same_v<Integer, bool>) {
    if (!json.is_boolean()) expected("true or false", json);
  } else if (json.is_number_unsigned()
                 ? !std::in_range<Integer>(json.get<std::uint64_t>())
                 : !json.is_number_integer() || !std::in_range<Integer>(json.get<std::int64_t>())) {
    expected(fmt::format("a whole number from {} to {}", std::numeric_limits<Integer>::min(),
                         std::numeric_limits<Integer>::max()),
             json);
  }
  return json.get<Integer>();
}

}  // namespace ranksim::harness
