#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <ranksim/duration.hpp>
#include <utility>

#include "core/support/pool.hpp"

namespace ranksim::emulator {

/// A piece of a TCP stream: some of one write's bytes, or a signal that keeps its place among them.
struct Segment {
  enum class Kind : std::uint8_t {
    data,
    blank,  ///< A size without bytes.
    syn,
    syn_ack,
    refusal,
    fin,
    reset,
  };

  struct Free {
    void operator()(Segment* segment) const {
      detail::Pool::free(segment,
                         sizeof(Segment) + (segment->kind == Kind::data ? segment->size : 0));
    }
  };
  using Owner = std::unique_ptr<Segment, Free>;

  /// The bytes of a `data` segment share its allocation.
  static Owner make(Kind kind, const std::byte* data = nullptr, std::size_t size = 0) {
    const std::size_t stored = kind == Kind::data ? size : 0;
    auto* const memory = static_cast<std::byte*>(detail::Pool::allocate(sizeof(Segment) + stored));
    if (stored > 0) std::memcpy(memory + sizeof(Segment), data, stored);
    return Owner(new (memory) Segment{.kind = kind, .size = size});
  }
  const std::byte* bytes() const { return reinterpret_cast<const std::byte*>(this + 1); }
  bool is_payload() const { return kind == Kind::data || kind == Kind::blank; }

  Kind kind;
  std::size_t size;
  Duration arrival{};
  Segment* next = nullptr;
};

/// First in, first out. A connection has six of these, so an empty one allocates nothing.
class SegmentQueue {
 public:
  SegmentQueue() = default;
  SegmentQueue(const SegmentQueue&) = delete;
  SegmentQueue& operator=(const SegmentQueue&) = delete;
  ~SegmentQueue() { clear(); }

  bool empty() const { return first_ == nullptr; }
  Segment& front() const { return *first_; }
  void push(Segment::Owner segment) {
    (empty() ? first_ : last_->next) = segment.get();
    last_ = segment.release();
  }
  Segment::Owner pop() {
    Segment::Owner segment(first_);
    first_ = std::exchange(segment->next, nullptr);
    return segment;
  }
  void clear() {
    while (!empty()) pop();
  }

 private:
  Segment* first_ = nullptr;
  Segment* last_ = nullptr;
};

}  // namespace ranksim::emulator
