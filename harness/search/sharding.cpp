#include "harness/search/sharding.hpp"

#include <fmt/core.h>

#include "core/model/values.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

Shard Shard::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const int place = detail::parse_whole<int>(text.substr(0, slash)).value_or(0);
  const int count = slash == std::string_view::npos
                        ? 0
                        : detail::parse_whole<int>(text.substr(slash + 1)).value_or(0);
  if (place < 1 || place > count)
    throw detail::BadValue(text, "auto, none, or I/N such as 2/4, with I from 1 to N");
  return {static_cast<std::uint64_t>(place - 1), static_cast<std::uint64_t>(count)};
}

std::string Shard::to_string() const { return fmt::format("{}/{}", index + 1, count); }

}  // namespace ranksim::harness
