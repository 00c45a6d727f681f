#include "scenarios/language/source_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "scenarios/language/node.hpp"

namespace ranksim::scenarios {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  std::size_t width = 1;
  bool is_big_endian = false;
};

/// As YAML tells them apart: by a byte-order mark, or by the zeros around a first ASCII character.
Encoding encoding_of(std::string_view bytes) {
  const auto has = [&](std::size_t place, std::string_view wanted) {
    return bytes.substr(std::min(place, bytes.size())).starts_with(wanted);
  };
  if (has(0, "\0\0\xFE\xFF"sv) || has(0, "\0\0\0"sv)) return {4, true};
  if (has(0, "\xFF\xFE\0\0"sv) || has(1, "\0\0\0"sv)) return {4, false};
  if (has(0, "\xFE\xFF") || has(0, "\0"sv)) return {2, true};
  if (has(0, "\xFF\xFE") || has(1, "\0"sv)) return {2, false};
  return {};
}

Site end_of(std::string_view text, const char* file) {
  return {file, static_cast<int>(std::ranges::count(text, '\n')) + 1};
}

void append_utf8(std::string& text, char32_t letter) {
  constexpr std::array<char32_t, 4> first_bits{0, 0xC0, 0xE0, 0xF0};
  unsigned following = 0;
  for (const char32_t from : {0x80U, 0x800U, 0x10000U}) following += letter >= from ? 1 : 0;
  text += static_cast<char>(first_bits[following] | (letter >> (6 * following)));
  while (following-- > 0) text += static_cast<char>(0x80U | ((letter >> (6 * following)) & 0x3FU));
}

bool is_first_half(char32_t unit) { return unit >= 0xD800 && unit < 0xDC00; }
bool is_second_half(char32_t unit) { return unit >= 0xDC00 && unit < 0xE000; }
char32_t join_halves(char32_t first, char32_t second) {
  return 0x10000 + ((first - 0xD800) << 10U) + (second - 0xDC00);
}

/// The unit of the escape, such as \ud83d, that the text begins with; or 0.
char32_t escaped_unit(std::string_view text) {
  std::uint32_t unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u"))
    std::from_chars(&text[2], &text[5] + 1, unit, 16);
  return unit;
}

std::string widths_to_utf8(std::string_view bytes, Encoding encoding, const char* file) {
  std::string text;
  const auto require = [&](bool holds) {
    if (holds) return;
    refuse(end_of(text, file), "the file begins as UTF-{}, but is not that here; save it as UTF-8",
           encoding.width * 8);
  };
  const auto next_unit = [&] {
    require(bytes.size() >= encoding.width);
    char32_t unit = 0;
    for (std::size_t index = 0; index < encoding.width; ++index) {
      const std::size_t place = encoding.is_big_endian ? index : encoding.width - 1 - index;
      unit = (unit << 8U) | static_cast<unsigned char>(bytes[place]);
    }
    bytes.remove_prefix(encoding.width);
    return unit;
  };
  while (!bytes.empty()) {
    char32_t letter = next_unit();
    if (encoding.width == 2 && is_first_half(letter)) {
      const char32_t second = next_unit();
      require(is_second_half(second));
      letter = join_halves(letter, second);
    }
    require(letter < 0xD800 || (letter >= 0xE000 && letter < 0x110000));
    append_utf8(text, letter);
  }
  return text;
}

}  // namespace

std::string decode_source(std::string_view bytes, const char* file) {
  if (bytes.size() > source_bytes_max)
    refuse({file, 1}, "the scenario is over the limit of {} MiB", source_bytes_max >> 20U);
  std::string narrowed;
  if (const Encoding encoding = encoding_of(bytes); encoding.width > 1)
    bytes = narrowed = widths_to_utf8(bytes, encoding, file);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  while (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());

  std::string text;
  text.reserve(bytes.size());
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    if (bytes.substr(index).starts_with("\r\n")) continue;
    const char letter = bytes[index] == '\r' ? '\n' : bytes[index];
    // yaml-cpp would take one of them for the end of the file, and drop the rest.
    if (static_cast<unsigned char>(letter) < ' ' && letter != '\n' && letter != '\t') {
      refuse(end_of(text, file), "expected text, got the control character 0x{:02x}",
             static_cast<int>(letter));
    }
    text += letter;
  }
  return text;
}

std::string join_surrogate_escapes(std::string text) {
  const std::size_t start = text.find_first_not_of(" \t\n");
  if (start == std::string::npos || text[start] != '{') return text;
  std::string joined;
  for (std::string_view rest = text; !rest.empty();) {
    std::size_t length = rest.starts_with("\\\\") ? 2 : 1;
    if (is_first_half(escaped_unit(rest)) && is_second_half(escaped_unit(rest.substr(6)))) {
      append_utf8(joined, join_halves(escaped_unit(rest), escaped_unit(rest.substr(6))));
      length = 12;
    } else {
      joined += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  return joined;
}

}  // namespace ranksim::scenarios
