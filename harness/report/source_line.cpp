#include "harness/report/source_line.hpp"

#include <filesystem>
#include <fstream>

#include "core/support/text.hpp"

namespace ranksim::harness {

std::string source_line(const std::string& file, int line) {
  constexpr std::size_t shown_max = 100;
  // A pipe has been read already, and opening it again could block.
  std::error_code error;
  if (line < 1 || !std::filesystem::is_regular_file(file, error)) return {};
  std::ifstream stream(file);
  std::string text;
  for (int number = 0; number < line; ++number) {
    if (!std::getline(stream, text)) return {};
  }
  constexpr std::string_view blanks = " \t\r";
  text.erase(0, text.find_first_not_of(blanks));
  text.erase(text.find_last_not_of(blanks) + 1);
  // A file in UTF-16 would show as escapes.
  if (text.find('\0') != std::string::npos) return {};
  return detail::printable(detail::shorten(text, shown_max));
}

}  // namespace ranksim::harness
