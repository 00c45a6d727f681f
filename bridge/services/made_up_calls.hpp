#pragma once

#include <map>
#include <tuple>

#include "core/model/call.hpp"
#include "core/model/group_layout.hpp"

namespace ranksim::bridge {

/// Under `shapes_only`, a small call carries values, and its results are made up if any rank's
/// inputs were. A client has a *mark* for each call on a stream: a byte that says so of the inputs
/// until the call starts, and of the results once it has finished.
class MadeUpCalls {
 public:
  /// For a rank whose inputs to the call are made up.
  void mark(const detail::GroupLayout& group, const detail::Call& call);
  /// Whether any rank has marked it. The call is forgotten once it has finished on all its ranks.
  bool finish(const detail::GroupLayout& group, const detail::Call& call);
  std::size_t count_open() const { return open_.size(); }

 private:
  /// A group, and a collective's sequence; or a transfer's turn, sender and receiver.
  using Key = std::tuple<detail::GroupId, std::int64_t, int, int>;
  struct Open {
    bool is_marked = false;
    int finished = 0;
  };

  static Key key_of(const detail::GroupLayout& group, const detail::Call& call);

  std::map<Key, Open> open_;
};

}  // namespace ranksim::bridge
