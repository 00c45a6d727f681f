#include "emulator/network/segment.hpp"

#include <cstring>
#include <new>
#include <utility>

namespace ranksim::emulator {

Segment::Owner Segment::make(Kind kind, const std::byte* data, std::size_t size) {
  const std::size_t stored = kind == Kind::data ? size : 0;
  auto* const memory = static_cast<std::byte*>(detail::Pool::allocate(sizeof(Segment) + stored));
  if (stored > 0) std::memcpy(memory + sizeof(Segment), data, stored);
  return Owner(new (memory) Segment{.kind = kind, .size = size});
}

void SegmentQueue::push(Segment::Owner segment) {
  (empty() ? first_ : last_->next) = segment.get();
  last_ = segment.release();
}

Segment::Owner SegmentQueue::pop() {
  Segment::Owner segment(first_);
  first_ = std::exchange(segment->next, nullptr);
  return segment;
}

void SegmentQueue::clear() {
  while (!empty()) pop();
}

}  // namespace ranksim::emulator
