// The tests of docs/tutorial.md. The last two have a bug each, which that page finds and fixes.
#include <ranksim/gtest.hpp>

using namespace std::chrono_literals;

RANK_TEST(Gradients, AreAveraged, {.ranks = 8}) {
  const ranksim::Tensor grad = self.full({4}, self.rank());
  self.world().all_reduce(grad, ranksim::ReduceOp::avg);
  EXPECT_EQ(grad.to_vector<float>(), std::vector<float>(4, 3.5F));
}

void train_step(ranksim::Rank& self) {
  const ranksim::Tensor grad = self.full({1024}, 1);
  self.compute(20ms);  // Stands for the forward and backward passes.
  self.world().all_reduce(grad, ranksim::ReduceOp::avg);
}

RANK_TEST(Epoch, Finishes, {.ranks = 8}) {
  const ranksim::Range share = ranksim::part_of({0, 257}, self.size(), self.rank());
  const std::int64_t batches = (share.length() + 15) / 16;
  for (std::int64_t batch = 0; batch < batches; ++batch) train_step(self);
  self.world().barrier();
}

void announce_checkpoint(ranksim::Rank& self, const std::string& name) {
  if (self.rank() == 0) self.store().set("latest", name);
  self.world().barrier();
}

RANK_TEST(Checkpoint, IsKnownToAll, {.ranks = 8, .faults = {ranksim::Fault::slow(5, 3)}}) {
  for (const std::string name : {"step-1", "step-2"}) {
    train_step(self);
    announce_checkpoint(self, name);
    self.compute(5ms);
    EXPECT_EQ(self.store().get("latest"), name);
  }
}
