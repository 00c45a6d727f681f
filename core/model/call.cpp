#include "core/model/call.hpp"

#include <array>
#include <span>

namespace ranksim::detail {

std::string_view name_of(CallKind kind) {
  static constexpr std::array<std::string_view, 14> names{
      "all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter", "gather",    "scatter",
      "all_to_all", "send",   "recv",      "barrier",    "split",          "new_group", "subgroup"};
  return names.at(static_cast<std::size_t>(kind));
}

std::int64_t Call::block_count(std::span<const Buffer> side, int block) const {
  const auto width = static_cast<std::size_t>(parts);
  std::int64_t count = 0;
  for (const Buffer& part :
       std::span(side).subspan(static_cast<std::size_t>(block) * width, width)) {
    count += part.count;
  }
  return count;
}

}  // namespace ranksim::detail
