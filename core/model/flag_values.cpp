#include "core/model/flag_values.hpp"

#include <algorithm>

#include "core/model/options.hpp"
#include "core/model/quantity.hpp"
#include "core/support/deadline.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {

int parse_ranks(std::string_view text) {
  const std::int64_t ranks = parse_signed(text).value_or(0);
  if (ranks < 1 || ranks > ranks_max)
    reject({}, "expected a number of ranks from 1 to {}, got {}", ranks_max, quote(text));
  return static_cast<int>(ranks);
}

std::uint64_t parse_seed(std::string_view text) {
  if (const auto seed = parse_unsigned(text)) return *seed;
  reject({}, "expected a seed from 0 to 2^64 - 1, got {}", quote(text));
}

std::uint64_t parse_count(std::string_view text, std::string_view noun) {
  const std::uint64_t count = parse_unsigned(text).value_or(0);
  if (count == 0) reject({}, "expected the {}, 1 or more, got {}", noun, quote(text));
  return count;
}

int parse_between(std::string_view text, int low, int high) {
  const std::optional<std::int64_t> number = parse_signed(text);
  if (!number || *number < low || *number > high)
    reject({}, "expected a number from {} to {}, got {}", low, high, quote(text));
  return static_cast<int>(*number);
}

Duration parse_timeout(std::string_view text) {
  if (lowercase(text) == "none") return no_timeout;
  const double nanoseconds = parse_quantity(text, Dimension::time).value_or(0);
  if (nanoseconds < 1) {
    reject({}, "expected a time such as 5s, got {}{}", quote(text),
           suggest_quantity(text, Dimension::time));
  }
  return from_nanoseconds(nanoseconds);
}

std::int64_t parse_size(std::string_view text) {
  const double bytes = parse_quantity(text, Dimension::size).value_or(0);
  if (bytes < 1 || bytes > static_cast<double>(size_max)) {
    reject({}, "expected a size such as 8GiB, got {}{}", quote(text),
           suggest_quantity(text, Dimension::size));
  }
  return static_cast<std::int64_t>(bytes);
}

std::size_t parse_choice(std::string_view text, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, lowercase(text));
  if (found == names.end()) reject({}, "expected {}, got {}", format_choices(names), quote(text));
  return static_cast<std::size_t>(found - names.begin());
}

}  // namespace ranksim::detail
