#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "harness/pictures/timeline.hpp"

namespace ranksim::harness {

/// Keeps a bounded number of spans. The first cause is known only once the run is over, so those
/// kept are the last, and those around the first sign of trouble.
class SpanStore {
 public:
  explicit SpanStore(std::size_t capacity) : capacity_(capacity) {}

  /// In the order in which they end.
  void add(Span span);
  /// Only the first call counts.
  void note_trouble();

  void copy_to(std::vector<Span>& spans) const;
  const std::vector<Omission>& omissions() const { return omissions_; }

 private:
  void evict();

  std::size_t capacity_;
  std::size_t evicted_ = 0;
  /// How many had been added by then.
  std::optional<std::size_t> trouble_;
  std::vector<Span> around_trouble_;
  std::deque<Span> recent_;
  std::vector<Omission> omissions_;
  bool is_omitting_ = false;
};

}  // namespace ranksim::harness
