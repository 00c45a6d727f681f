#include "bridge/processes/turns.hpp"

#include <algorithm>

#include "core/support/assert.hpp"
#include "posix/processor.hpp"

namespace ranksim::bridge {

Turns::Turns(int at_once)
    : at_once_(static_cast<std::size_t>(at_once)), cores_(posix::count_cores()) {
  RANKSIM_ASSERT(at_once > 0);
}

void Turns::make_room() {
  while (queue_.size() >= at_once_) finish_first();
}

void Turns::finish_through(const void* owner) {
  const auto place = std::ranges::find(queue_, owner, &detail::Callback::object);
  if (place == queue_.end()) return;
  for (auto count = place - queue_.begin() + 1; count > 0; --count) finish_first();
}

void Turns::finish_all() {
  while (!queue_.empty()) finish_first();
}

double Turns::share_of_a_core() const {
  return cores_ / std::max<double>(static_cast<double>(queue_.size()), cores_);
}

void Turns::finish_first() {
  queue_.front()();
  queue_.pop_front();
}

}  // namespace ranksim::bridge
