#pragma once

#include <string>
#include <string_view>

namespace ranksim::harness {

/// Whether the descriptor is a terminal that takes colour, and NO_COLOR does not forbid it.
bool takes_colour(int descriptor);

enum class Ink { error, warning, success, strong, faint };

struct Painter {
  std::string operator()(Ink ink, std::string_view text) const;

  bool colour;
};

/// As one word of a shell's command line, on one line.
std::string shell_word(std::string_view text);

}  // namespace ranksim::harness
