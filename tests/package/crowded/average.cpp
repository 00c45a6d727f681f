#include "average.hpp"

#include <ranksim/ranksim.hpp>

float average_rank() {
  ranksim::Rank& self = ranksim::this_rank();
  const ranksim::Tensor mean = self.full({1}, self.rank());
  self.world().all_reduce(mean, ranksim::ReduceOp::avg);
  return mean.to_vector<float>().at(0);
}
