#include "core/model/call.hpp"

#include <algorithm>
#include <span>

#include "core/numerics/magnitude.hpp"

namespace ranksim::detail {

static_assert(std::ranges::all_of(call_types, [](const CallType& type) {
  return &type_of(type.kind) == &type;
}));

const CallType* find_call_type(std::string_view name) {
  const auto* const type = std::ranges::find(call_types, name, &CallType::name);
  return type == call_types.end() || type->makes_group ? nullptr : type;
}

std::int64_t Call::block_count(std::span<const Buffer> side, int block) const {
  const auto width = static_cast<std::size_t>(parts);
  return total_count(side.subspan(static_cast<std::size_t>(block) * width, width));
}

}  // namespace ranksim::detail
