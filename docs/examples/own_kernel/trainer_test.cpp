#include "trainer.hpp"

#include <ranksim/gtest.hpp>

namespace {

std::unique_ptr<Trainer> make_trainer([[maybe_unused]] const ranksim::Rank& self,
                                      const std::vector<float>& targets) {
#ifdef HAS_GPU_TRAINER
  if (self.backend() == ranksim::Backend::nccl) return make_gpu_trainer(targets);
#endif
  return make_cpu_trainer(targets);
}

RANK_TEST(OwnKernel, LearnsTheMeanOfTheRanksTargets, {.ranks = 2}) {
  constexpr int count = 1000;
  const auto trainer =
      make_trainer(self, std::vector<float>(count, static_cast<float>(self.rank())));
  const ranksim::Tensor gradients =
      self.borrow(trainer->gradients(), {count}, ranksim::DType::float32);

  for (int step = 0; step < 30; ++step) {
    trainer->compute_gradients();
    trainer->hand_over_to(self.stream());
    // This blocks until the result is there, so the trainer's stream need not wait for it.
    self.world().all_reduce(gradients, ranksim::ReduceOp::avg);
    trainer->descend(0.5F);
  }
  EXPECT_NEAR(trainer->weights().back(), (self.size() - 1) / 2.0, 1e-5);
}

}  // namespace
