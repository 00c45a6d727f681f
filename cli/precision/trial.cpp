#include "cli/precision/trial.hpp"

#include <algorithm>
#include <cmath>
#include <ranksim/ranksim.hpp>

#include "core/numerics/magnitude.hpp"

namespace ranksim::cli {
namespace {

struct Totals {
  std::vector<long double> of_inputs;
  std::vector<long double> of_cast_inputs;
  /// Whether an input itself was beyond the dtype's range.
  std::vector<bool> is_out_of_range;
};

bool divides_last(const Trial& trial) {
  return trial.op == ReduceOp::sum || trial.numerics == Numerics::hccl;
}

std::vector<double> reduce(const Trial& trial, Totals& totals) {
  const long double highest = detail::range_of(trial.dtype).highest;
  const auto count = static_cast<std::size_t>(trial.elements);
  const auto inputs_of = [&](int rank) {
    Random random(trial.seed, static_cast<std::uint64_t>(rank));
    std::vector<double> inputs(count);
    for (double& input : inputs)
      input = std::lerp(trial.values.low, trial.values.high, random.uniform());
    return inputs;
  };
  // In the order of the ranks, so that the schedule has no say in the totals.
  std::vector<std::byte> cast_bytes(count * static_cast<std::size_t>(size_of(trial.dtype)));
  for (int rank = 0; rank < trial.ranks; ++rank) {
    const std::vector<double> inputs = inputs_of(rank);
    detail::convert_bytes(std::as_bytes(std::span(inputs)), DType::float64, cast_bytes.data(),
                          trial.dtype);
    const std::vector<double> cast = detail::bytes_to_vector<double>(cast_bytes, trial.dtype);
    for (std::size_t index = 0; index < count; ++index) {
      totals.of_inputs[index] += inputs[index];
      totals.of_cast_inputs[index] += cast[index];
      if (std::abs(inputs[index]) > highest * (1 + detail::unit_roundoff(trial.dtype)))
        totals.is_out_of_range[index] = true;
    }
  }
  const Options options{.ranks = trial.ranks,
                        .timeout = no_timeout,
                        .algorithm = trial.algorithm,
                        .numerics = trial.numerics,
                        .cluster = {.ranks_per_host = trial.ranks_per_host},
                        .checks = {.drop = {"non_finite", "overflow", "precision"}},
                        .limits = {.events = UINT64_MAX}};
  const Report report = run(options, [&](Rank& self) {
    const Tensor tensor = self.tensor(inputs_of(self.rank()), {trial.elements}).to(trial.dtype);
    self.world().all_reduce(tensor, trial.op);
    if (self.rank() == 0) self.output("result", tensor);
  });
  if (!report.passed()) throw Error(report.findings.front().message);
  return report.output(0, "result").to_vector<double>();
}

}  // namespace

Outcome measure(const Trial& trial) {
  const auto count = static_cast<std::size_t>(trial.elements);
  Totals totals{std::vector<long double>(count), std::vector<long double>(count),
                std::vector<bool>(count)};
  const std::vector<double> results = reduce(trial, totals);
  const long double divisor = trial.op == ReduceOp::avg ? trial.ranks : 1;
  // The 8-bit floats saturate, where the others go to infinity.
  const long double limit =
      detail::range_of(trial.dtype).highest * (1 + detail::unit_roundoff(trial.dtype));

  Outcome outcome;
  long double exact_squares = 0;
  long double error_squares = 0;
  long double cast_squares = 0;
  long double worst = -1;
  std::size_t overflowed = 0;
  std::size_t flushed = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const long double exact = totals.of_inputs[index] / divisor;
    const long double cast = totals.of_cast_inputs[index] / divisor;
    const long double error = std::abs(results[index] - exact);
    const bool overflows = !std::isfinite(results[index]) || totals.is_out_of_range[index] ||
                           (size_of(trial.dtype) == 1 && divides_last(trial) &&
                            std::abs(totals.of_cast_inputs[index]) > limit);
    if (overflowed == 0 && (overflows || error > worst)) {
      outcome.worst_result = results[index];
      outcome.worst_exact = static_cast<double>(exact);
    }
    if (overflows) {
      ++overflowed;
      continue;
    }
    worst = std::max(worst, error);
    exact_squares += exact * exact;
    error_squares += error * error;
    cast_squares += (cast - exact) * (cast - exact);
    flushed += results[index] == 0 && exact != 0 ? 1 : 0;
  }
  outcome.overflowed = static_cast<double>(overflowed) / static_cast<double>(count);
  outcome.flushed_to_zero = static_cast<double>(flushed) / static_cast<double>(count);
  if (exact_squares == 0) return outcome;
  outcome.cast_error = static_cast<double>(std::sqrt(cast_squares / exact_squares));
  outcome.rms_error = static_cast<double>(std::sqrt(error_squares / exact_squares));
  outcome.max_error = static_cast<double>(
      worst / std::sqrt(exact_squares / static_cast<long double>(count - overflowed)));
  return outcome;
}

double max_per_rank(const Trial& trial) {
  return static_cast<double>(detail::range_of(trial.dtype).highest /
                             (divides_last(trial) ? trial.ranks : 1));
}

}  // namespace ranksim::cli
