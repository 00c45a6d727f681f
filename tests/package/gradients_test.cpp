#include <ranksim/gtest.hpp>

RANK_TEST(Gradients, AreAveraged, {.ranks = 8}) {
  ranksim::Tensor grad = self.full({4}, self.rank());
  self.world().all_reduce(grad, ranksim::ReduceOp::avg);
  EXPECT_EQ(grad.to_vector<float>(), std::vector<float>(4, 3.5f));
}
