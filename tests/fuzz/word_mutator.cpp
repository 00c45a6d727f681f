#include "tests/fuzz/word_mutator.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace ranksim::fuzz {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz_";

// clang-format off
constexpr auto edge_numbers = std::to_array<std::string_view>({
    "-1", "0", "0.5", "255", "65536", "1048576", "1000000000", "2147483647", "2147483648",
    "-2147483648", "4294967297", "1099511627776", "4611686018427387904", "9223372036854775807",
    "-9223372036854775808", "18446744073709551615", "1e-300", "1e19", "1e308"});
// clang-format on

struct Span {
  std::size_t begin = 0;
  std::size_t size = 0;
};

/// The first run of such characters from a random place on. It is empty if there is none.
Span pick_run(std::string_view text, std::string_view characters, Random& random) {
  const std::size_t inside = text.find_first_of(characters, random.below(text.size()));
  if (inside == std::string_view::npos) return {};
  const std::size_t begin = text.find_last_not_of(characters, inside) + 1;
  return {begin, std::min(text.find_first_not_of(characters, inside), text.size()) - begin};
}

/// With the separator that ends it.
Span pick_part(std::string_view text, char separator, Random& random) {
  const std::size_t end = text.find(separator, random.below(text.size()));
  if (end == std::string_view::npos || end == 0) return {};
  const std::size_t begin = text.rfind(separator, end - 1) + 1;
  return {begin, end + 1 - begin};
}

}  // namespace

void mutate_words(std::string& text, Random& random) {
  const auto text_of = [&](Span span) { return text.substr(span.begin, span.size); };
  const auto replace = [&](Span span, std::string_view by) {
    text.replace(span.begin, span.size, by);
  };
  const Span number = pick_run(text, digits, random);
  const Span word = pick_run(text, letters, random);
  const char separator = random.below(3) == 0 ? ',' : '\n';
  const Span part = pick_part(text, separator, random);
  switch (random.below(7)) {
    case 0: replace(number, edge_numbers[random.below(edge_numbers.size())]); break;
    case 1: replace(number, std::to_string(random.below(9))); break;
    case 2: replace(number, text_of(pick_run(text, digits, random))); break;
    case 3: replace(word, text_of(pick_run(text, letters, random))); break;
    case 4: replace(part, ""); break;
    case 5: replace(part, text_of(pick_part(text, separator, random))); break;
    default: replace({part.begin, 0}, text_of(pick_part(text, separator, random)));
  }
}

}  // namespace ranksim::fuzz
