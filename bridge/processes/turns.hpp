#pragma once

#include <deque>
#include <ranksim/duration.hpp>

#include "core/support/callback.hpp"

namespace ranksim::bridge {

/// How long after a reply the process's next request takes effect, in virtual time. PyTorch takes
/// about so long from one call to the next. The emulator answers other processes meanwhile.
inline constexpr Duration host_time = std::chrono::microseconds(100);

/// The processes that are computing, in the order in which they were answered.
///
/// The emulator listens only to the first, which has the *turn*. Only then is its output printed,
/// and only then may it use files. So all happens as if they had run one at a time, in that order.
class Turns {
 public:
  explicit Turns(int at_once);

  /// For before a reply. It blocks until fewer than `at_once` are left.
  void make_room();
  /// `hear_out` blocks until the process has stopped computing, and may run on any rank's fiber.
  void join(detail::Callback hear_out) { queue_.push_back(hear_out); }
  /// Hears out the process of that callback's object, if it has joined, and all ahead of it.
  void finish_through(const void* owner);
  void finish_all();

  bool is_empty() const { return queue_.empty(); }
  /// The least share of a core that each of them gets.
  double share_of_a_core() const;

 private:
  void finish_first();

  std::size_t at_once_;
  int cores_;
  std::deque<detail::Callback> queue_;
};

}  // namespace ranksim::bridge
