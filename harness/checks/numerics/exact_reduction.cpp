#include "harness/checks/numerics/exact_reduction.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/numerics/element.hpp"
#include "core/numerics/magnitude.hpp"

namespace ranksim::harness {

using namespace detail;

ExactReduction::ExactReduction(const Call& call, std::int64_t stride, bool keeps_scales)
    : stride_(stride),
      totals_(slot(total_count(call.sources()) + stride - 1), call.op == ReduceOp::product ? 1 : 0),
      scales_(keeps_scales ? totals_ : std::vector<long double>()) {}

void ExactReduction::add(const Call& call) {
  const bool multiplies = call.op == ReduceOp::product;
  const auto combine = [multiplies](long double& total, long double value) {
    // A product may have run to infinity before it meets its zero.
    total = !multiplies ? total + value : value == 0 ? 0 : total * value;
  };
  visit_dtype(call.dtype, [&]<class T> {
    std::size_t next = 0;
    std::int64_t index = 0;
    for (const Buffer& buffer : call.sources()) {
      for (; index < buffer.count; index += stride_, ++next) {
        const long double value =
            static_cast<long double>(value_of(reinterpret_cast<const T*>(buffer.data)[index])) *
            call.op.factor;
        combine(totals_[next], value);
        if (!scales_.empty()) combine(scales_[next], std::abs(value));
      }
      index -= buffer.count;
    }
  });
}

std::string format_exact(long double value) {
  const bool is_whole = std::abs(value) < 1e20L && std::trunc(value) == value;
  return is_whole ? fmt::format("{:.0f}", value) : fmt::format("{:.6g}", value);
}

}  // namespace ranksim::harness
