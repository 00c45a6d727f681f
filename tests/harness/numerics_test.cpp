#include <cmath>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Each rank reduces 200 zeros, but for element 150, which is its entry of `values`.
Report reduce(const std::vector<Scalar>& values, DType dtype, ReduceOp op = ReduceOp::sum,
              Options options = {}) {
  options.ranks = static_cast<int>(values.size());
  return run(options, [&](Rank& self) {
    const Tensor tensor = self.zeros({200}, dtype);
    tensor.narrow(150, 1).fill(values[static_cast<std::size_t>(self.rank())]);
    self.world().all_reduce(tensor, op);
    self.world().all_reduce(tensor, ReduceOp::max);
    self.world().broadcast(tensor, 0);
  });
}

::testing::AssertionResult warns(const Report& report, std::string_view kind, const Ints& culprits,
                                 std::string_view text) {
  if (auto only = has_only(report, kind, culprits); !only) return only;
  if (!report.passed()) return ::testing::AssertionFailure() << "it is an error";
  return contains(report.findings[0].message, text);
}

TEST(NonFinite, NamesThoseWhoBroughtTheFirstInEveryFloatDtype) {
  for (const DType dtype : all_dtypes) {
    if (!is_floating_point(dtype)) continue;
    EXPECT_TRUE(warns(reduce({1, std::nan(""), 1, std::nan("")}, dtype), "non_finite", {1, 3},
                      "ranks 1, 3 brought a NaN into all_reduce #1 on world\non rank 1, element "
                      "150 of its input is nan"));
  }
  EXPECT_TRUE(warns(reduce({-infinity, 1}, DType::float16), "non_finite", {0}, "an infinity"));
}

TEST(NonFinite, IsNotAnInfinityInAMinOrMaxNorWhatAReceiverOverwrites) {
  expect_none({}, [](Rank& self) {
    self.world().all_reduce(self.full({1}, self.rank() == 0 ? -infinity : 1.0), ReduceOp::max);
    self.world().broadcast(self.full({1}, self.rank() == 0 ? 1.0 : std::nan("")), 0);
  });
}

TEST(NonFinite, IsEvidenceForRanksThatThenFallOutOfStep) {
  const Report report = run({.ranks = 3}, [](Rank& self) {
    const Tensor loss = self.full({1}, self.rank() == 1 ? std::nan("") : 1.0);
    self.world().all_gather(self.zeros({3}), loss);
    if (!std::isnan(floats_of(loss)[0])) self.world().barrier();
  });

  EXPECT_EQ(report.findings.at(0).kind, "unmatched_call");
  EXPECT_TRUE(contains(report.findings.at(0).message,
                       "before that, rank 1 brought a NaN into all_gather #1"));
}

TEST(Overflow, HasTheExactTotalWhereSmallIntegersTipALargeOneOver) {
  const auto report_of = [](DType dtype, Scalar large, std::int64_t small) {
    return run({.ranks = 3}, [=](Rank& self) {
      self.world().all_reduce(self.full({5}, self.rank() == 1 ? large : Scalar(small), dtype));
    });
  };
  EXPECT_TRUE(contains(report_of(DType::int32, INT32_MAX - 5, 3).to_text(), "total is 2147483648"));
  EXPECT_TRUE(contains(report_of(DType::int8, -120, -5).to_text(), "total is -130"));
  EXPECT_TRUE(contains(report_of(DType::uint8, 250, 3).to_text(), "total is 256"));
  EXPECT_TRUE(has_no_finding(report_of(DType::int32, INT32_MAX - 6, 3)));
  EXPECT_TRUE(has_no_finding(report_of(DType::int32, INT32_MAX, -3)));
  EXPECT_TRUE(has_no_finding(report_of(DType::int64, INT64_MAX - 6, 3)));
}

TEST(Overflow, OfFloatsIsOneWarningThoughItsInfinitySpreads) {
  EXPECT_TRUE(warns(reduce({40000, 40000}, DType::float16), "overflow", {},
                    "element 150 of the float16 sum over 2 ranks, by Ring, is inf"));
  EXPECT_TRUE(warns(reduce({1e308, 1e308}, DType::float64), "overflow", {}, "is inf"));
  EXPECT_TRUE(
      warns(reduce({1e20, -1e20}, DType::float32, ReduceOp::product), "overflow", {}, "is -inf"));
  EXPECT_TRUE(warns(reduce({100, 100}, DType::float16, ReduceOp::premul_sum(400)), "overflow", {},
                    "is inf"));
  EXPECT_TRUE(warns(reduce({320, 320}, DType::float8_e4m3), "overflow", {},
                    "the exact total is 640; float8_e4m3 saturates at 448"));
}

TEST(Overflow, OfAnAverageDependsOnTheNumerics) {
  EXPECT_TRUE(has_no_finding(reduce({40000, 40000}, DType::float16, ReduceOp::avg)));
  EXPECT_TRUE(
      has_only(reduce({40000, 40000}, DType::float16, ReduceOp::avg, {.numerics = Numerics::hccl}),
               "overflow", {}));
}

TEST(Overflow, OfIntegersIsExactToTheLastValue) {
  EXPECT_TRUE(has_no_finding(reduce({INT64_MAX - 1, 1}, DType::int64)));
  EXPECT_TRUE(warns(reduce({INT64_MAX, 1}, DType::int64), "overflow", {},
                    "the exact total is 9223372036854775808"));
  EXPECT_TRUE(has_no_finding(reduce({UINT64_MAX - 1, 1}, DType::uint64)));
  EXPECT_TRUE(has_only(reduce({UINT64_MAX, 1}, DType::uint64), "overflow", {}));
  EXPECT_TRUE(contains(reduce({-100, -29}, DType::int8).to_text(), "int8 wraps at -128"));
  EXPECT_TRUE(contains(reduce({INT32_MAX, 1}, DType::int32).to_text(), "error[overflow]"));
  EXPECT_TRUE(has_only(reduce({16, 16}, DType::uint8, ReduceOp::product), "overflow", {}));
  // A wrap on the way is undone by the next.
  EXPECT_TRUE(has_no_finding(reduce({100, 100, -100}, DType::int8)));
  EXPECT_TRUE(has_no_finding(reduce({true, true}, DType::boolean)));
}

TEST(Overflow, InAReduceScatterCountsElementsThroughTheInput) {
  const Report report = run({.ranks = 3}, [](Rank& self) {
    self.world().reduce_scatter(self.zeros({2}, DType::int8),
                                self.tensor<std::int8_t>({0, 0, 0, 0, 0, 50}, {6}));
  });

  EXPECT_TRUE(has_only(report, "overflow", {}));
  EXPECT_TRUE(
      contains(report.to_text(), "element 5 of the int8 sum over 3 ranks, by Ring, is -106"));
}

TEST(Precision, SamplesByDefaultAndSeesEveryElementWhenAdded) {
  const std::vector<Scalar> tiny(4, 0x1p-24);
  const std::vector<Scalar> counts{3, 3, 3, 2};
  const Options thorough{.checks = {.add = {"precision"}}};
  const auto shifted = [](Rank& self) {
    const Tensor tensor = self.zeros({200}, DType::float16);
    tensor.narrow(151, 1).fill(0x1p-24);
    self.world().all_reduce(tensor, ReduceOp::avg);
  };

  EXPECT_TRUE(warns(reduce(tiny, DType::float16, ReduceOp::avg), "precision", {},
                    "is off by 100%: element 150"));
  EXPECT_TRUE(warns(reduce(counts, DType::int32, ReduceOp::avg), "precision", {},
                    "is 2 and should be 2.75"));
  EXPECT_TRUE(has_no_finding(run({.ranks = 4}, shifted)));
  EXPECT_TRUE(has_only(run({.ranks = 4, .checks = thorough.checks}, shifted), "precision", {}));
}

TEST(Precision, IsNotOrdinaryRoundingNorCancellation) {
  for (const DType dtype : {DType::bfloat16, DType::float16, DType::float8_e4m3, DType::float32}) {
    expect_none({.ranks = 16, .algorithm = Algorithm::ring, .checks = {.add = {"precision"}}},
                [&](Rank& self) {
                  std::vector<double> values(200);
                  for (double& value : values) value = (2 * self.random().uniform()) - 1;
                  self.world().all_reduce(self.tensor(values, {200}).to(dtype));
                });
  }
  EXPECT_TRUE(has_no_finding(reduce({4, 2}, DType::int32, ReduceOp::avg)));
}

TEST(Numerics, OfABatchAreJudgedCallByCall) {
  expect_none({.ranks = 4, .checks = {.drop = {"buffer_race"}}}, [](Rank& self) {
    const Tensor tensor = self.full({4}, self.rank() == 0 ? 1.0 : std::nan(""), DType::bfloat16);
    self.world().batch([&] {
      self.world().broadcast(tensor, 0);
      self.world().all_reduce(tensor);
      self.world().all_reduce(tensor);
    });
  });
}

}  // namespace
}  // namespace ranksim::tests
