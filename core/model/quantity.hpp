#pragma once

#include <cstdint>
#include <optional>
#include <ranksim/scalar.hpp>
#include <string>
#include <string_view>

// Numbers as people write them.
namespace ranksim::detail {

std::string_view trim(std::string_view text);

/// A decimal number, with `_` between digits or `,` between thousands if wished, or `inf` or `nan`
/// with or without YAML's dot. Leading zeros are decimal too. Integers stay exact.
std::optional<Scalar> parse_number(std::string_view text);

/// Those of them that are exactly an integer of the type, such as 16_384 and 1e6.
std::optional<std::int64_t> parse_signed(std::string_view text);
std::optional<std::uint64_t> parse_unsigned(std::string_view text);

enum class Dimension {
  time,       ///< In nanoseconds.
  size,       ///< In bytes; the unit may be left out.
  bandwidth,  ///< In bytes per second.
  share,      ///< A bare number, or a percentage.
};

/// A finite number of 0 or more, and its unit.
std::optional<double> parse_quantity(std::string_view text, Dimension dimension);

/// For a number whose unit is missing, ambiguous or misspelled: "; did you mean '30s'?". Else
/// empty.
std::string suggest_quantity(std::string_view text, Dimension dimension);

}  // namespace ranksim::detail
