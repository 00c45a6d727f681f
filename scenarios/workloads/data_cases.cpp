#include <algorithm>
#include <cmath>

#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {
namespace {

bool is_true(const Tensor& flag) { return flag.to_vector<bool>()[0]; }

bool is_same_everywhere(Rank& self, const Tensor& tensor) {
  std::uint32_t checksum = 0;
  for (const std::byte byte : tensor.to_bytes())
    checksum = (checksum * 31) + std::to_integer<std::uint32_t>(byte);
  const Tensor extremes = self.tensor<std::int64_t>({checksum, -std::int64_t{checksum}}, {2});
  self.world().all_reduce(extremes, ReduceOp::max);
  const std::vector<std::int64_t> values = extremes.to_vector<std::int64_t>();
  return values[0] == -values[1];
}

}  // namespace

Program nan_on_one_rank(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    const Tensor weights = self.zeros({4});
    for (int step = 1; step <= 5; ++step) {
      const Scope scope = self.scope("step " + std::to_string(step));
      const double loss = self.rank() == 2 && step == 3 ? std::nan("") : 1.0 / step;
      const Tensor gradient = self.full({4}, loss).set_label("gradient");
      const Tensor skip = self.full({1}, !std::isfinite(loss), DType::boolean);
      if (fixed) {
        self.world().all_reduce(skip, ReduceOp::max);
      } else {
        self.world().broadcast(skip, 0);
      }
      if (is_true(skip)) continue;
      self.world().all_reduce(gradient, ReduceOp::avg);
      weights.add(gradient.mul(-0.5));
    }
    self.output("weights", weights);
  };
}

Program corrupted_link(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    const Tensor own = self.full({1}, self.rank() + 1);
    const Tensor all = self.zeros({self.size()});
    self.world().all_gather(all, own);
    while (fixed && !is_same_everywhere(self, all)) {
      self.discard(all);
      self.world().all_gather(all, own);
    }
    self.expect_replicated(self.world(), all);
    self.output("all", all);
  };
}

// Our sizes have 64 bits, so the wrap happens where the original's did: in the program's tensor.
Program size_above_int32(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    const DType size_dtype = fixed ? DType::int64 : DType::int32;
    const Tensor payload = self.meta({self.rank() == 0 ? 2'400'000'000 : 1000}, DType::uint8);
    const Tensor gathered = self.zeros({self.size()}, size_dtype);
    self.world().all_gather(gathered, self.full({1}, payload.numel(), DType::int64).to(size_dtype));
    const std::vector<std::int64_t> sizes = gathered.to_vector<std::int64_t>();
    const Tensor padded = self.meta({std::ranges::max(sizes)}, DType::uint8);
    padded.narrow(0, sizes[static_cast<std::size_t>(self.rank())]).copy_from(payload);
    self.world().all_gather(self.meta({self.size(), padded.numel()}, DType::uint8), padded);
  };
}

}  // namespace ranksim::scenarios
