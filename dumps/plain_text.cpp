#include "dumps/plain_text.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>

#include "core/support/text.hpp"

namespace ranksim::dumps {
namespace {

/// Not a control, a line break, a change of direction or a surrogate.
bool is_harmless(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 6> ranges{{{0x20, 0x7E},
                                                                 {0xA0, 0x200A},
                                                                 {0x2070, 0xD7FF},
                                                                 {0xE000, 0xFEFE},
                                                                 {0xFF00, 0xFFFD},
                                                                 {0x10000, 0x10FFFF}}};
  for (const auto& [first, last] : ranges) {
    if (code >= first && code <= last) return true;
  }
  return false;
}

/// The bytes of the first character, or 0 if that is invalid or not harmless.
std::size_t harmless_width(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto width = static_cast<std::size_t>(std::countl_one(lead));
  if (width == 0) return is_harmless(lead) ? 1 : 0;
  if (width == 1 || width > 4 || width > text.size()) return 0;
  char32_t code = lead & (0x7FU >> width);
  for (const char next : text.substr(1, width - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if (std::countl_one(byte) != 1) return 0;
    code = (code << 6U) | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 5> least_of_width{0, 0, 0x80, 0x800, 0x10000};
  return code >= least_of_width[width] && is_harmless(code) ? width : 0;
}

}  // namespace

std::string plain_text(std::string_view text) {
  constexpr std::size_t shown_max = 120;
  const std::string shortened = detail::shorten(text, shown_max);
  std::string plain;
  for (std::string_view rest = shortened; !rest.empty();) {
    const std::size_t width = harmless_width(rest);
    if (width == 0) plain += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest.front()));
    plain += rest.substr(0, width);
    rest.remove_prefix(width == 0 ? 1 : width);
  }
  return plain;
}

std::string plain_word(std::string_view text) {
  constexpr std::size_t shown_max = 24;
  std::string word(text.substr(0, shown_max));
  for (char& letter : word) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                          (letter >= '0' && letter <= '9');
    if (!is_plain) letter = '_';
  }
  return word;
}

}  // namespace ranksim::dumps
