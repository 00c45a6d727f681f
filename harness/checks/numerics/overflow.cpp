#include <fmt/core.h>

#include <cmath>

#include "core/numerics/convert.hpp"
#include "core/numerics/element.hpp"
#include "core/numerics/magnitude.hpp"
#include "harness/checks/numerics/reduction_check.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// Integers wrap and 8-bit floats saturate, which leaves no mark on the result.
bool overflows_silently(DType dtype) { return !is_floating_point(dtype) || size_of(dtype) == 1; }

/// No less than the magnitude of any of the call's inputs, which are integers.
long double bound_on_integers(const Call& call) {
  return visit_dtype(call.dtype, [&]<class T>() -> long double {
    if constexpr (std::integral<T>) {
      T bits = 0;
      for (const Buffer& buffer : call.sources()) {
        for (const T value : std::span(reinterpret_cast<const T*>(buffer.data),
                                       static_cast<std::size_t>(buffer.count)))
          bits |= std::cmp_less(value, 0) ? static_cast<T>(~value) : value;
      }
      return static_cast<long double>(bits) + 1;
    }
    return HUGE_VALL;
  });
}

/// `overflow`: finite inputs gave a result beyond the dtype's range.
class OverflowCheck final : public ReductionCheck {
  bool concerns(const Call&) const override { return true; }

  void add(Reduction& reduction, const Call& call, const Moment& moment) override {
    if (!is_floating_point(call.dtype) && is_left_out(reduction, call, moment)) return;
    if (overflows_silently(call.dtype)) {
      if (!reduction.exact) reduction.exact.emplace(call, 1, false);
      reduction.exact->add(call);
    }
    if (!is_floating_point(call.dtype)) return;
    const double largest = moment.largest_input();
    reduction.is_void = !std::isfinite(largest) || (moment.may_overflow() && !reduction.exact);
    reduction.largest_input = std::max(reduction.largest_input, largest);
    if (call.op == ReduceOp::product) {
      reduction.bound = std::max(reduction.bound, 1.0L) * std::max(largest, 1.0);
    } else {
      reduction.bound += static_cast<long double>(largest) * std::abs(call.op.factor);
    }
  }

  /// Exact totals are slow. So they leave out a rank's integers if no sum of such could overflow,
  /// and only add to the bound on what is left out. A fault could change the result, from which
  /// that part is found again.
  static bool is_left_out(Reduction& reduction, const Call& call, const Moment& moment) {
    if (call.op != ReduceOp::sum || !moment.job.options().faults.empty()) return false;
    const long double bound = bound_on_integers(call);
    if (bound * moment.pairing->parties > range_of(call.dtype).highest) return false;
    reduction.bound += bound;
    return true;
  }

  /// What was left out fits the dtype, and so is the wrapped difference from the result.
  static long double with_the_rest(long double total, const Call& call, std::int64_t index) {
    const auto [lowest, highest] = range_of(call.dtype);
    const long double result =
        std::visit([](auto value) { return static_cast<long double>(value); },
                   to_scalar(element_at(call.results(), call.dtype, index), call.dtype).value);
    const long double period = highest - lowest + 1;
    const long double rest = std::fmod(result - total, period);
    return total + rest + (rest < lowest ? period : 0) - (rest > highest ? period : 0);
  }

  std::optional<Verdict> judge(const Reduction& reduction, const Results& results) override {
    if (!reduction.exact && !is_floating_point(results.call.dtype)) return std::nullopt;
    return reduction.exact ? judge_by_exact_total(reduction, results)
                           : judge_by_infinities(reduction, results);
  }

  static std::optional<Verdict> judge_by_infinities(const Reduction& reduction,
                                                    const Results& results) {
    const Call& call = results.call;
    const long double highest = range_of(call.dtype).highest;
    // Rounding can at most double a sum, so most results need not be looked at.
    const bool is_safe = call.op != ReduceOp::product && std::abs(call.op.factor) <= highest &&
                         2 * reduction.bound <= highest;
    const auto index = is_safe ? std::nullopt : first_non_finite(call.results(), call.dtype);
    if (!index) return std::nullopt;
    Verdict verdict = overflow(results, *index,
                               fmt::format("every input was finite, and at most {}; {} ends at {}",
                                           format_exact(reduction.largest_input),
                                           name_of(call.dtype), format_exact(highest)));
    verdict.consequences = {"non_finite"};
    return verdict;
  }

  static std::optional<Verdict> judge_by_exact_total(const Reduction& reduction,
                                                     const Results& results) {
    const Call& call = results.call;
    const bool is_float = is_floating_point(call.dtype);
    const bool scales_first =
        call.op == ReduceOp::avg && is_float && results.job.options().numerics == Numerics::nccl;
    if (scales_first) return std::nullopt;
    const auto [lowest, highest] = range_of(call.dtype);
    const long double slack = 1 + unit_roundoff(call.dtype);
    for (std::int64_t index = 0; index < results.count; ++index) {
      long double total = reduction.exact->total(results.first + index);
      const long double left_out = is_float ? 0 : reduction.bound;
      if (left_out > 0 && (total - left_out < lowest || total + left_out > highest))
        total = with_the_rest(total, call, index);
      if (total >= lowest * slack && total <= highest * slack) continue;
      return overflow(results, index,
                      fmt::format("the exact total is {}; {} {} at {}", format_exact(total),
                                  name_of(call.dtype), is_float ? "saturates" : "wraps",
                                  format_exact(total < 0 ? lowest : highest)));
    }
    return std::nullopt;
  }

  static Verdict overflow(const Results& results, std::int64_t index, std::string_view evidence) {
    const Call& call = results.call;
    const Scalar value = to_scalar(element_at(call.results(), call.dtype, index), call.dtype);
    Finding finding{
        .kind = "overflow",
        .message = fmt::format("{} overflowed: element {} of {} is {}\n{}",
                               results.job.call_name(call, results.group), results.first + index,
                               results.describe() + ",", format_scalar(value), evidence)};
    // A program can see an infinity. Checksums are meant to wrap, and are unsigned or int64. A
    // program on bare NCCL may count on the wrapping of any type, as NVIDIA's own tests do.
    const bool is_wrong = (call.dtype == DType::int8 || call.dtype == DType::int32) &&
                          results.job.language() != Language::cuda;
    finding.severity = is_wrong ? Severity::error : Severity::warning;
    if (!is_floating_point(call.dtype)) finding.help = "reduce in a wider integer dtype";
    return {.finding = std::move(finding), .spoils_values = true};
  }
};

}  // namespace

std::unique_ptr<Check> make_overflow_check(const Options&) {
  return std::make_unique<OverflowCheck>();
}

}  // namespace ranksim::harness
