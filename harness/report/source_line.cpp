#include "harness/report/source_line.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/support/text.hpp"

namespace ranksim::harness {

std::string source_line(const std::string& file, int line, const Sources& sources) {
  constexpr std::size_t shown_max = 100;
  // A pipe has been read already, and opening it again could block.
  std::error_code error;
  const auto given = sources.find(file);
  std::unique_ptr<std::istream> stream;
  if (given != sources.end()) {
    stream = std::make_unique<std::istringstream>(given->second);
  } else if (std::filesystem::is_regular_file(file, error)) {
    stream = std::make_unique<std::ifstream>(file);
  }
  if (line < 1 || !stream) return {};
  std::string text;
  for (int number = 0; number < line; ++number) {
    if (!std::getline(*stream, text)) return {};
  }
  constexpr std::string_view blanks = " \t\r";
  text.erase(0, text.find_first_not_of(blanks));
  text.erase(text.find_last_not_of(blanks) + 1);
  // A file in UTF-16 would show as escapes.
  if (text.find('\0') != std::string::npos) return {};
  return detail::printable(detail::shorten(text, shown_max));
}

}  // namespace ranksim::harness
