#pragma once

#include <string_view>

namespace ranksim {

/// The reductions that NCCL has. The bitwise kinds are Gloo's, and only its groups take them.
struct ReduceOp {
  enum class Kind { sum, product, min, max, avg, premul_sum, band, bor, bxor };

  static const ReduceOp sum, product, min, max, avg;

  /// Sums `factor` times each input. For float16, bfloat16, float32 and float64 only.
  static constexpr ReduceOp premul_sum(double factor) { return {Kind::premul_sum, factor}; }

  friend bool operator==(const ReduceOp&, const ReduceOp&) = default;

  Kind kind = Kind::sum;
  double factor = 1;
};

inline constexpr ReduceOp ReduceOp::sum{Kind::sum};
inline constexpr ReduceOp ReduceOp::product{Kind::product};
inline constexpr ReduceOp ReduceOp::min{Kind::min};
inline constexpr ReduceOp ReduceOp::max{Kind::max};
inline constexpr ReduceOp ReduceOp::avg{Kind::avg};

std::string_view name_of(ReduceOp op);

}  // namespace ranksim
