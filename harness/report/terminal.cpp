#include "harness/report/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ranksim/environment.hpp>

#include "core/support/text.hpp"

namespace ranksim::harness {

bool takes_color(int descriptor) {
  return isatty(descriptor) == 1 && !env_string("NO_COLOR") && env_string("TERM") != "dumb";
}

std::string Painter::operator()(Ink ink, std::string_view text) const {
  constexpr std::array<std::string_view, 5> codes{"1;31", "1;33", "1;32", "1", "2"};
  if (!color) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<std::size_t>(ink)), text);
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-./=:,+@%").find(letter) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  // Only $'...' can spell a control character without holding one.
  if (text.find('\n') == std::string_view::npos && detail::printable(text) == text)
    return "'" + detail::replace_each(text, '\'', "'\\''") + "'";
  std::string word = "$'";
  for (const char letter : text) {
    word += is_plain(letter) ? std::string(1, letter)
                             : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  }
  return word + "'";
}

}  // namespace ranksim::harness
