#pragma once

#include "scenarios/workloads/training/math.hpp"

namespace ranksim::scenarios {

/// Carries rows to the ranks of the experts that they are for, and back. The experts are dealt out
/// to the group's ranks in blocks.
class Dispatch {
 public:
  /// `choices` has an expert for each of this rank's rows. It exchanges the counts, and throws if
  /// a rank claims more than `rows_max` rows.
  Dispatch(ProcessGroup group, std::int64_t experts, const Indices& choices, std::int64_t rows_max);

  /// The rows that all ranks have for this rank's experts, expert by expert.
  Tensor to_experts(const Tensor& rows) const;
  /// Those of one of this rank's experts, counted from its first.
  Tensor rows_of(std::size_t own_expert, const Tensor& all) const;
  /// The way back: a row for each of this rank's own, in their order.
  Tensor from_experts(const Tensor& rows) const;

 private:
  Tensor exchange(const Tensor& rows, const Indices& received, const Indices& sent) const;

  ProcessGroup group_;
  /// The orders that sort rows by expert: this rank's own, and those that it receives.
  Indices sending_order_;
  Indices expert_order_;
  /// Rows, by rank.
  Indices sent_;
  Indices received_;
  /// Where each of this rank's experts' rows begin, and where the last one's end.
  Indices starts_;
};

}  // namespace ranksim::scenarios
