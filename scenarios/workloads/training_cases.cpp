#include <stdexcept>

#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {
namespace {

/// As such layers are often written: each rank's mean is gathered, and an empty one has none.
void gather_means(const ProcessGroup& group, const Tensor& samples) {
  if (samples.numel() == 0) throw std::runtime_error("cannot reshape a tensor of 0 elements");
  const Tensor means = this_rank().zeros({group.size()});
  group.all_gather(means, mean_var(samples, {.keepdim = true}).mean);
  this_rank().output("means", means);
}

}  // namespace

Program padded_metric(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    const DistributedSampler sampler(10, {.shuffle = false});
    const std::vector<std::int64_t> indices = sampler.indices();
    const std::int64_t counted = sampler.size() - (fixed ? sampler.padding() : 0);
    const Tensor right_and_seen = self.zeros({2}, DType::int64);
    // One call for each batch, which is why the shares have to be even.
    for (std::int64_t item = 0; item < sampler.size(); ++item) {
      const bool is_right = indices[static_cast<std::size_t>(item)] < 2;
      const Tensor batch = self.tensor<std::int64_t>({is_right ? 1 : 0, 1}, {2});
      self.world().all_reduce(item < counted ? batch : batch.fill(0));
      right_and_seen.add(batch);
    }
    self.output("right_and_seen", right_and_seen);
  };
}

Program batch_norm_on_empty_rank(WorkloadParameters& parameters) {
  const bool all_empty = parameters.flag("all_empty", false);
  return [all_empty, fixed = parameters.flag("fixed", false)](Rank& self) {
    const auto first = static_cast<float>(1 + (2 * self.rank()));
    const Tensor samples =
        all_empty || self.rank() == 1 ? self.zeros({0}) : self.tensor({first, first + 2}, {2});
    if (!fixed) {
      gather_means(self.world(), samples);
      return;
    }
    const Tensor running_mean = self.zeros({});
    const Tensor running_var = self.full({}, 1);
    const auto [mean, var, count] = mean_var(self.world(), samples, {.unbiased = false});
    if (count > 0) {
      running_mean.copy_from(mean);
      running_var.copy_from(var);
    }
    self.output("running_mean", running_mean);
    self.output("running_var", running_var);
  };
}

}  // namespace ranksim::scenarios
