#include "harness/pictures/event_index.hpp"

#include <algorithm>

namespace ranksim::harness {

void EventIndex::add(const detail::Event& event) {
  constexpr std::size_t samples_max = std::size_t{1} << 16U;
  if (size_++ % stride_ == 0) samples_.push_back(event.time);
  if (samples_.size() == samples_max) {
    for (std::size_t index = 0; index < samples_max / 2; ++index)
      samples_[index] = samples_[2 * index];
    samples_.resize(samples_max / 2);
    stride_ *= 2;
  }
  recent_.push_back({event.time, event.rank, true});
  if (recent_.size() > capacity_) recent_.pop_front();
}

EventPlace EventIndex::find(std::uint64_t number) const {
  if (size_ == 0) return {};
  // A finding without an event, or beyond the last that was seen, belongs at the end.
  const std::uint64_t index = (number == 0 ? size_ : std::min(number, size_)) - 1;
  const std::uint64_t forgotten = size_ - recent_.size();
  if (index < forgotten) return {.time = samples_[index / stride_]};
  const EventPlace& place = recent_[index - forgotten];
  return index + 1 == number ? place : EventPlace{.time = place.time};
}

}  // namespace ranksim::harness
