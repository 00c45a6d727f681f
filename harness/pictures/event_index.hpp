#pragma once

#include <deque>
#include <vector>

#include "harness/pictures/timeline.hpp"

namespace ranksim::harness {

/// Finds events by their numbers in bounded memory: the last ones exactly, and the others roughly.
class EventIndex {
 public:
  explicit EventIndex(std::size_t capacity) : capacity_(capacity) {}

  void add(const detail::Event& event);
  std::uint64_t size() const { return size_; }
  EventPlace find(std::uint64_t number) const;

 private:
  std::size_t capacity_;
  std::uint64_t size_ = 0;
  std::deque<EventPlace> recent_;
  /// The times of events 1, 1 + `stride_`, and so on.
  std::vector<Duration> samples_;
  std::uint64_t stride_ = 1;
};

}  // namespace ranksim::harness
