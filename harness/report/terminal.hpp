#pragma once

#include <string>
#include <string_view>

namespace ranksim::harness {

/// Whether the descriptor is a terminal that takes color, and NO_COLOR does not forbid it.
bool takes_color(int descriptor);

enum class Ink { error, warning, success, strong, faint };

struct Painter {
  std::string operator()(Ink ink, std::string_view text) const;

  bool color;
};

/// As one word of a shell's command line, on one line.
std::string shell_word(std::string_view text);

}  // namespace ranksim::harness
