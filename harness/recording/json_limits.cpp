#include "harness/recording/json_limits.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <vector>

namespace ranksim::harness {
namespace {

// Copying a value takes a level of the stack for each of its own, and adding a key to an object
// looks at all the earlier ones.
constexpr std::size_t levels_max = 32;
constexpr std::size_t keys_max = 256;
// Well above those of the longest transcript.
constexpr std::size_t values_max = 64'000'000;
constexpr std::size_t containers_max = 8'000'000;

void count_up(std::size_t& count, std::size_t limit, std::string_view noun) {
  if (++count > limit)
    throw std::invalid_argument(fmt::format("it has more than the limit of {} {}", limit, noun));
}

/// Goes by the punctuation alone. The syntax is the parser's business.
void require_within_limits(std::string_view text) {
  std::vector<std::size_t> keys_by_level{0};
  std::size_t values = 0;
  std::size_t containers = 0;
  bool in_string = false;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++index;
    } else if (letter == '[' || letter == '{') {
      std::size_t levels = keys_by_level.size() - 1;
      count_up(levels, levels_max, "levels of nesting");
      count_up(containers, containers_max, "lists and objects");
      keys_by_level.push_back(0);
    } else if (letter == ']' || letter == '}') {
      if (keys_by_level.size() > 1) keys_by_level.pop_back();
    } else if (letter == ':') {
      count_up(keys_by_level.back(), keys_max, "keys in one object");
    } else if (letter == ',') {
      count_up(values, values_max, "values");
    }
  }
}

}  // namespace

Json parse_within_limits(std::string_view text) {
  require_within_limits(text);
  return Json::parse(text);
}

}  // namespace ranksim::harness
