#pragma once

#include <vector>

#include "core/model/call.hpp"

namespace ranksim::harness {

/// A sum, product or average as it would be without rounding or overflow, at every `stride`-th
/// element. Elements count through all of a rank's input. It is kept in long double, which is exact
/// for sums of integers and has 11 bits to spare for float64.
class ExactReduction {
 public:
  ExactReduction(const detail::Call& call, std::int64_t stride, bool keeps_scales);

  /// One rank's inputs, which must be as many as those of the first.
  void add(const detail::Call& call);

  std::int64_t stride() const { return stride_; }
  /// Before an average is divided. `index` is a multiple of the stride.
  long double total(std::int64_t index) const { return totals_[slot(index)]; }
  /// What an error is measured against: the total of the inputs' magnitudes.
  long double scale(std::int64_t index) const { return scales_[slot(index)]; }

 private:
  std::size_t slot(std::int64_t index) const { return static_cast<std::size_t>(index / stride_); }

  std::int64_t stride_;
  std::vector<long double> totals_;
  std::vector<long double> scales_;
};

std::string format_exact(long double value);

}  // namespace ranksim::harness
