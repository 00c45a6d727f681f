#pragma once

#include <ranksim/process_group.hpp>
#include <string>

#include "training/block.hpp"
#include "training/placement.hpp"

namespace ranksim::detail {

/// Many float64 sums over different ranks of a group, in one all_reduce. Each sum that several
/// ranks have terms of gets its own place in one buffer, where the other ranks leave zeros.
class Round {
 public:
  struct Slot {
    bool travels = false;
    std::int64_t first = 0;
  };

  /// Room for this rank's `part` of a tensor of sums. Every rank reserves the same tensors in the
  /// same order, and any two parts of one are either the same or lie side by side in a grid.
  Slot reserve(bool travels, const Region& whole, const Region& part);
  /// Ends the reserving. All sums start at 0.
  void allocate(const Device& device, Caller caller);

  Operand at(Slot slot, const Box& box) const {
    return operand_of(slot.travels ? travelling_ : staying_, box, slot.first);
  }
  /// No call is made if nothing travels.
  void add_up(const ProcessGroup& group, std::string label, const CallOptions& options);

 private:
  std::int64_t travelling_count_ = 0;
  std::int64_t staying_count_ = 0;
  Tensor travelling_;
  Tensor staying_;
};

}  // namespace ranksim::detail
