#pragma once

#include <optional>
#include <ranksim/scalar.hpp>
#include <string_view>

// Numbers as people write them.
namespace ranksim::detail {

std::string_view trim(std::string_view text);

/// A decimal number, with `_` between digits or `,` between thousands if wished, or `inf` or `nan`
/// with or without YAML's dot. Leading zeros are decimal too. Integers stay exact.
std::optional<Scalar> parse_number(std::string_view text);

enum class Dimension {
  time,       ///< In nanoseconds.
  size,       ///< In bytes; the unit may be left out.
  bandwidth,  ///< In bytes per second.
  share,      ///< A bare number, or a percentage.
};

/// A finite number of 0 or more, and its unit.
std::optional<double> parse_quantity(std::string_view text, Dimension dimension);

}  // namespace ranksim::detail
