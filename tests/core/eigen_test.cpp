#include <ranksim/eigen.hpp>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

RANK_TEST(Eigen, MapsWriteThroughInRowMajorOrder, {.ranks = 1}) {
  const Tensor tensor = self.zeros({2, 3});
  const Tensor half = self.full({2}, 1.5, DType::float16);

  as_matrix<float>(tensor)(0, 2) = 7;

  EXPECT_EQ(floats_of(tensor), (Floats{0, 0, 7, 0, 0, 0}));
  EXPECT_EQ(static_cast<float>(as_vector<Eigen::half>(half)(1)), 1.5F);
}

RANK_TEST(Eigen, RefusesWhatItCannotMap, {.ranks = 1, .expect = Expectation{"usage"}}) {
  EXPECT_ERROR(as_vector<double>(self.zeros({1})), UsageError,
               "as_vector: expected a tensor of float64, got float32");
  EXPECT_ERROR(as_matrix<float>(self.zeros({4})), UsageError,
               "expected 2 dimensions, got the shape [4]");
  EXPECT_ERROR(as_vector<float>(self.meta({4})), UsageError, "got one on the meta device");
}

}  // namespace
}  // namespace ranksim::tests
