#include "bridge/services/made_up_calls.hpp"

#include "core/group/group_state.hpp"
#include "core/support/assert.hpp"

namespace ranksim::bridge {

MadeUpCalls::Key MadeUpCalls::key_of(const detail::WorkState::Part& part,
                                     const detail::Call& call) {
  const auto& layout = part.group->layout;
  if (!call.type().is_point_to_point()) return {layout.id, call.sequence, -1, -1};
  return call.written.empty() ? Key{layout.id, call.turn, layout.rank, call.peer}
                              : Key{layout.id, call.turn, call.peer, layout.rank};
}

void MadeUpCalls::take_marks(const detail::WorkState& work, std::span<const std::byte> marks) {
  for (const detail::WorkState::Part& part : work.parts) {
    for (std::size_t index = 0; index < part.operation.calls.size(); ++index) {
      RANKSIM_ASSERT(index < marks.size());
      if (marks[index] != std::byte{0}) marked_.insert(key_of(part, part.operation.calls[index]));
    }
  }
}

void MadeUpCalls::give_marks(const detail::WorkState& work, std::span<std::byte> marks) const {
  for (const detail::WorkState::Part& part : work.parts) {
    for (std::size_t index = 0; index < part.operation.calls.size(); ++index) {
      RANKSIM_ASSERT(index < marks.size());
      marks[index] = static_cast<std::byte>(
          marked_.contains(key_of(part, part.operation.calls[index])) ? 1 : 0);
    }
  }
}

}  // namespace ranksim::bridge
