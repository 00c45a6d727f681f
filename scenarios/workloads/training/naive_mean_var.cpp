#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "scenarios/workloads/built_in.hpp"
#include "scenarios/workloads/training/task.hpp"

// The variance as E[x²] - mean², in the samples' own dtype, beside `mean_var`. The squares overflow
// long before the samples do, and where the mean is large the difference is all rounding.
namespace ranksim::scenarios {
namespace {

struct VarianceSettings {
  std::vector<double> means;
  double spread;
  std::int64_t samples;
  DType dtype;
  bool averages;
};

/// A column for each mean, within the spread of it.
Tensor make_samples(const VarianceSettings& settings, int rank) {
  Random random(0, static_cast<std::uint64_t>(rank));
  std::vector<double> values;
  for (std::int64_t sample = 0; sample < settings.samples; ++sample) {
    for (const double mean : settings.means)
      values.push_back(mean + (settings.spread * ((2 * random.uniform()) - 1)));
  }
  return tensor_of(values, {settings.samples, std::ssize(settings.means)}, settings.dtype);
}

Tensor naive_variance(const ProcessGroup& group, const Tensor& samples, bool averages) {
  const auto own = static_cast<double>(samples.shape()[0]);
  const double count = own * group.size();
  const auto reduce = [&](const Tensor& values, const std::string& label) {
    const Tensor sums = sum_of_rows(values.to(DType::float64)).mul(averages ? 1 / own : 1);
    const Tensor sent = sums.to(values.dtype()).set_label(label);
    group.all_reduce(sent, averages ? ReduceOp::avg : ReduceOp::sum);
    return sent.mul(averages ? 1 : 1 / count);
  };
  const Tensor mean = reduce(samples, "x");
  const Tensor mean_square = reduce(product(samples, samples), "x squared");
  return minus(mean_square, product(mean, mean)).mul(count / (count - 1));
}

void compare(Rank& self, const VarianceSettings& settings) {
  const Tensor samples = make_samples(settings, self.rank());
  const Tensor stable = mean_var(self.world(), samples).var;
  const Tensor naive = naive_variance(self.world(), samples, settings.averages);
  self.output("stable", stable);
  self.output("naive", naive);

  const std::vector<double> variances = naive.to_vector<double>();
  auto wrong = std::ranges::find_if(variances, [](double each) { return each < 0; });
  if (wrong == variances.end())
    wrong = std::ranges::find_if(variances, [](double each) { return !std::isfinite(each); });
  if (wrong == variances.end()) return;
  const auto feature = static_cast<std::size_t>(wrong - variances.begin());
  self.fail(fmt::format("the variance of feature {} is {:.4g}, where mean_var gives {:.4g}",
                        feature, *wrong, stable.to_vector<double>()[feature]));
}

}  // namespace

Program naive_mean_var(WorkloadParameters& parameters) {
  const VarianceSettings settings{.means = parameters.numbers("means", {100, 41}),
                                  .spread = parameters.number("spread", 0.25),
                                  .samples = parameters.integer("samples", 4, 2, 100'000'000),
                                  .dtype = read_float_dtype(parameters, DType::float16),
                                  .averages = parameters.flag("average", false)};
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (settings.means.empty() || !std::ranges::all_of(settings.means, is_finite))
    parameters.reject("means", "expected 1 finite number or more");
  if (settings.spread < 0 || !is_finite(settings.spread))
    parameters.reject("spread", "expected a finite number, 0 or more");
  return [settings](Rank& self) { compare(self, settings); };
}

}  // namespace ranksim::scenarios
