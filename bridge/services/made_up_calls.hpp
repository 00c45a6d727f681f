#pragma once

#include <set>
#include <span>
#include <tuple>

#include "core/group/work_state.hpp"

namespace ranksim::bridge {

/// Under `shapes_only`, a small call carries values, and its results are made up if any rank's
/// inputs were. A client has a *mark* for each call of its work: a byte that says so of the inputs
/// until the call starts, and of the results once it has finished.
class MadeUpCalls {
 public:
  void take_marks(const detail::WorkState& work, std::span<const std::byte> marks);
  void give_marks(const detail::WorkState& work, std::span<std::byte> marks) const;

 private:
  /// A group, and a collective's sequence; or a transfer's turn, sender and receiver.
  using Key = std::tuple<detail::GroupId, std::int64_t, int, int>;

  static Key key_of(const detail::WorkState::Part& part, const detail::Call& call);

  std::set<Key> marked_;
};

}  // namespace ranksim::bridge
