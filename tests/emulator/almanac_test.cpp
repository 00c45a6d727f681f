// A thread keeps plans and timetables from run to run, which no run may be able to tell.
#include <future>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

void sum_in_two_groups(Rank& self) {
  const Tensor values = random_tensor({300}, self.random().next(), DType::bfloat16);
  self.world().all_reduce(values, ReduceOp::avg);
  self.world().split(self.rank() % 2, 0).value_or(self.world()).all_reduce(values);
  self.output("sum", values);
}

TEST(Almanac, LeavesEachRunAsItIsOnAFreshThread) {
  const Options plain{.ranks = 12, .checks = {.drop = {"precision"}}};
  const std::vector<std::function<void(Options&)>> changes{
      [](Options&) {},
      [](Options& options) { options.ranks = 10; },
      [](Options& options) { options.algorithm = Algorithm::ring; },
      [](Options& options) { options.numerics = Numerics::hccl; },
      [](Options& options) { options.tuning.algorithms = "ring"; },
      [](Options& options) { options.cluster.ranks_per_host = 4; },
      [](Options& options) { options.cluster.jitter = 0.5; },
      [](Options& options) { options.cluster.intra_host.bandwidth = 300e9; },
      [](Options& options) { options.cluster.inter_host.latency = 11us; }};
  for (std::size_t index = 0; index < changes.size(); ++index) {
    Options options = plain;
    changes[index](options);
    const auto digest = [&] { return run(options, sum_in_two_groups).digest; };

    const std::string fresh = std::async(std::launch::async, digest).get();
    run(plain, sum_in_two_groups);

    EXPECT_EQ(digest(), fresh) << "change " << index;
  }
}

}  // namespace
}  // namespace ranksim::tests
