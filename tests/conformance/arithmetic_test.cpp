#include <cmath>
#include <limits>

#include "tests/conformance/sweep.hpp"

namespace ranksim::tests {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Rank r brings `values[r]`.
template <class Result = double>
Result reduced(DType dtype, ReduceOp op, const std::vector<Scalar>& values) {
  Rank& self = this_rank();
  const Tensor tensor = self.full({1}, values.at(static_cast<std::size_t>(self.rank())), dtype);
  self.world().all_reduce(tensor, op);
  return tensor.to_vector<Result>()[0];
}

/// These tests spell out each rank's value, so `--ranks` cannot resize them.
template <int Ranks>
class OnRanks : public ::testing::Test {
 protected:
  void SetUp() override {
    if (this_rank().size() != Ranks) GTEST_SKIP() << "needs " << Ranks << " ranks";
  }
};
using TwoRanks = OnRanks<2>;
using ThreeRanks = OnRanks<3>;

RANK_TEST_F(TwoRanks, EveryDtypeTakesEveryLegalOp) {
  for (const DType dtype : all_dtypes) {
    if (dtype == DType::boolean) continue;
    EXPECT_EQ(reduced(dtype, ReduceOp::sum, {2, 6}), 8) << name_of(dtype);
    EXPECT_EQ(reduced(dtype, ReduceOp::product, {2, 6}), 12) << name_of(dtype);
    EXPECT_EQ(reduced(dtype, ReduceOp::min, {2, 6}), 2) << name_of(dtype);
    EXPECT_EQ(reduced(dtype, ReduceOp::max, {2, 6}), 6) << name_of(dtype);
    EXPECT_EQ(reduced(dtype, ReduceOp::avg, {2, 6}), 4) << name_of(dtype);
    if (!is_floating_point(dtype) || size_of(dtype) == 1) continue;
    EXPECT_EQ(reduced(dtype, ReduceOp::premul_sum(-1.5), {2, 6}), -12) << name_of(dtype);
  }
}

RANK_TEST_F(TwoRanks, SumOnBoolIsLogicalOr) {
  const Tensor flags = self.tensor({true, self.rank() == 0, false}, {3});
  const Tensor all = flags.clone();

  self.world().all_reduce(flags, ReduceOp::sum);
  self.world().all_reduce(all, ReduceOp::product);

  EXPECT_EQ(flags.to_bytes(), (std::vector{std::byte{1}, std::byte{1}, std::byte{0}}));
  EXPECT_EQ(all.to_vector<bool>(), (std::vector{true, false, false}));
}

RANK_TEST_F(TwoRanks, IntegersWrap, {.checks = {.drop = {"overflow"}}}) {
  constexpr auto largest = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(reduced(DType::int8, ReduceOp::sum, {120, 100}), -36);
  EXPECT_EQ(reduced(DType::uint8, ReduceOp::product, {16, 17}), 16);
  EXPECT_EQ(reduced(DType::uint32, ReduceOp::sum, {4'294'967'295U, 2}), 1);
  EXPECT_EQ(reduced<std::int64_t>(DType::int64, ReduceOp::sum, {largest, 2}), -largest);
}

RANK_TEST_F(TwoRanks, IntegerMinAndMaxHonourSignedness) {
  constexpr auto largest = std::numeric_limits<std::uint64_t>::max();
  EXPECT_EQ(reduced(DType::int8, ReduceOp::max, {-1, 1}), 1);
  EXPECT_EQ(reduced<std::uint64_t>(DType::uint64, ReduceOp::max, {largest, 1}), largest);
}

RANK_TEST_F(TwoRanks, AnIntegerAverageWrapsAndThenDividesTowardZero,
            {.checks = {.drop = {"overflow"}}}) {
  EXPECT_EQ(reduced(DType::int8, ReduceOp::avg, {100, 100}), -28);
  EXPECT_EQ(reduced(DType::int32, ReduceOp::avg, {-3, -4}), -3);
  EXPECT_EQ(reduced(DType::uint8, ReduceOp::avg, {100, 101}), 100);
}

RANK_TEST_F(TwoRanks, Float16AveragesWithoutOverflowThoughItsSumOverflows) {
  EXPECT_EQ(reduced(DType::float16, ReduceOp::avg, {40000, 40000}), 40000);
  EXPECT_EQ(reduced(DType::float16, ReduceOp::sum, {40000, 40000}), infinity);
}

RANK_TEST_F(TwoRanks, HcclSumsAndThenDivides, {.numerics = Numerics::hccl}) {
  EXPECT_EQ(reduced(DType::float16, ReduceOp::avg, {40000, 40000}), infinity);
  EXPECT_EQ(reduced(DType::float16, ReduceOp::avg, {0x1p-24, 0x1p-24}), 0x1p-24);
}

RANK_TEST_F(TwoRanks, Float8SaturatesEvenInMinAndMax) {
  EXPECT_EQ(reduced(DType::float8_e4m3, ReduceOp::sum, {448, 448}), 448);
  EXPECT_EQ(reduced(DType::float8_e4m3, ReduceOp::product, {-448, 448}), -448);
  EXPECT_EQ(reduced(DType::float8_e5m2, ReduceOp::sum, {57344, 57344}), 57344);
  EXPECT_EQ(reduced(DType::float8_e5m2, ReduceOp::max, {infinity, 1}), 57344);
}

RANK_TEST_F(TwoRanks, MinAndMaxIgnoreANanAndOrderTheZeros) {
  for (const DType dtype : all_dtypes) {
    if (!is_floating_point(dtype)) continue;
    EXPECT_EQ(reduced(dtype, ReduceOp::max, {not_a_number, -2}), -2) << name_of(dtype);
    EXPECT_EQ(reduced(dtype, ReduceOp::min, {2, not_a_number}), 2) << name_of(dtype);
    EXPECT_TRUE(std::isnan(reduced(dtype, ReduceOp::min, {not_a_number, not_a_number})));
    EXPECT_TRUE(std::isnan(reduced(dtype, ReduceOp::sum, {not_a_number, 1})));
    EXPECT_TRUE(std::signbit(reduced(dtype, ReduceOp::min, {0.0, -0.0}))) << name_of(dtype);
    EXPECT_FALSE(std::signbit(reduced(dtype, ReduceOp::max, {0.0, -0.0}))) << name_of(dtype);
  }
}

RANK_TEST_F(TwoRanks, PremulSumRoundsOnceWhereItAdds, {.algorithm = Algorithm::ring}) {
  // The reduction ends on rank 0, whose product (1 + e)(1 + e) is not rounded before rank 1's
  // -(1 + 2e) is added. Unfused, the result would be 0.
  for (const auto& [dtype, epsilon] : {std::pair(DType::bfloat16, 0x1p-7),
                                       {DType::float16, 0x1p-10},
                                       {DType::float32, 0x1p-23},
                                       {DType::float64, 0x1p-52}}) {
    const double factor = 1 + epsilon;
    EXPECT_EQ(reduced(dtype, ReduceOp::premul_sum(factor), {factor, -factor}), epsilon * epsilon)
        << name_of(dtype);
  }
}

RANK_TEST_F(TwoRanks, EachRankMayBringItsOwnFactor) {
  EXPECT_EQ(reduced(DType::float32, ReduceOp::premul_sum(self.rank() + 1), {1, 10}), 21);
}

RANK_TEST_F(ThreeRanks, AnAverageScalesByAThirdRoundedToTheDtype, {.ranks = 3}) {
  EXPECT_EQ(reduced(DType::float16, ReduceOp::avg, {1, 0, 0}), 0.333251953125);
  EXPECT_EQ(reduced(DType::bfloat16, ReduceOp::avg, {1, 0, 0}), 0.333984375);
  EXPECT_EQ(reduced(DType::float8_e4m3, ReduceOp::avg, {1, 0, 0}), 0.34375);
  EXPECT_EQ(reduced(DType::float8_e5m2, ReduceOp::avg, {1, 0, 0}), 0.3125);
}

RANK_TEST(OneRank, StillAppliesThePremulFactor, {.ranks = 1}) {
  const Tensor output = self.zeros({1});
  self.world().reduce_scatter(output, self.full({self.size()}, 3), ReduceOp::premul_sum(2));
  EXPECT_EQ(ints_of(output), Ints{6 * self.size()});
}

}  // namespace
}  // namespace ranksim::tests
