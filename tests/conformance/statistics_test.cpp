#include <cmath>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

/// The distance between neighbouring values: as a share of them, and below the normal range.
struct Spacing {
  double relative;
  double least;
};

Spacing spacing_of(DType dtype) {
  if (dtype == DType::float16) return {0x1p-10, 0x1p-24};
  if (dtype == DType::bfloat16) return {0x1p-7, 0x1p-133};
  return dtype == DType::float32 ? Spacing{0x1p-23, 0x1p-149} : Spacing{1e-11, 0};
}

/// `values`, which have `shape`, that many times over along `dim`.
Doubles repeated(const Doubles& values, const Shape& shape, std::size_t dim, std::int64_t times) {
  std::int64_t run = 1;
  for (std::size_t later = dim; later < shape.size(); ++later) run *= shape[later];
  Doubles result(values.size() * static_cast<std::size_t>(times));
  for (std::int64_t first = 0; first < std::ssize(values); first += run) {
    const auto start = result.begin() + (first * times);
    std::copy_n(values.begin() + first, run, start);
    for (std::int64_t done = run; done < run * times; done *= 2)
      std::copy_n(start, std::min(done, (run * times) - done), start + done);
  }
  return result;
}

class RecordedCase {
 public:
  explicit RecordedCase(const json& all) : all_(&all) {
    for (const json& rank : all["ranks"]) {
      largest_sample_ = std::max(largest_sample_, largest_of(numbers_in(rank["x"])));
    }
  }

  void operator()(Rank& self) const {
    const json& all = *all_;
    const json& own = all["ranks"][static_cast<std::size_t>(self.rank())];
    const MomentOptions options{.dim = all["dim"],
                                .keepdim = all["keepdim"],
                                .unbiased = all["unbiased"],
                                .eps = all["eps"]};
    Shape shape = own["shape"];
    shape[dim_of(own)] *= own["repeat"].get<std::int64_t>();
    const Tensor samples = self.tensor(whole(own, "x"), shape).to(dtype_);
    const auto upstream = [&](const char* key) {
      return self.tensor(numbers_in(own[key]), all["out_shape"]).to(dtype_);
    };

    const MeanVar by_var = mean_var(self.world(), samples, options);
    const MeanStd by_std = mean_std(self.world(), samples, options);
    EXPECT_EQ(by_var.count, all["count"]);
    EXPECT_EQ(by_std.count, all["count"]);
    expect_result(by_var.mean, "mean", 1e-11 * largest_sample_);
    expect_result(by_std.mean, "mean", 1e-11 * largest_sample_);
    expect_result(by_var.var, "var", 0);
    expect_result(by_std.std, "std", 0);
    if (own["dx_var"].is_null()) return;
    const Tensor grad_mean = upstream("grad_mean");
    const Tensor grad_spread = upstream("grad_spread");
    expect_gradient(by_var.backward(grad_mean, grad_spread), shape, own, "dx_var");
    expect_gradient(by_std.backward(grad_mean, grad_spread), shape, own, "dx_std");
  }

 private:
  std::size_t dim_of(const json& own) const {
    const int dim = (*all_)["dim"];
    return static_cast<std::size_t>(dim < 0 ? dim + std::ssize(own["shape"]) : dim);
  }

  Doubles whole(const json& own, const char* key) const {
    return repeated(numbers_in(own[key]), own["shape"], dim_of(own), own["repeat"]);
  }

  void expect_result(const Tensor& result, const char* key, double absolute) const {
    const auto [relative, least] = spacing_of(dtype_);
    EXPECT_EQ(result.dtype(), dtype_);
    EXPECT_EQ(result.shape(), (*all_)["out_shape"].get<Shape>());
    EXPECT_TRUE(are_near(doubles_of(result), numbers_in((*all_)[key]), absolute + least, relative))
        << key;
  }

  void expect_gradient(const Tensor& gradient, const Shape& shape, const json& own,
                       const char* key) const {
    double largest = 0;
    for (const json& rank : (*all_)["ranks"])
      largest = std::max(largest, largest_of(numbers_in(rank[key])));
    const auto [relative, least] = spacing_of(dtype_);
    EXPECT_EQ(gradient.dtype(), dtype_);
    EXPECT_EQ(gradient.shape(), shape);
    EXPECT_TRUE(
        are_near(doubles_of(gradient), whole(own, key), (1e-11 * largest) + least, relative))
        << key;
  }

  const json* all_;
  DType dtype_ = dtype_named((*all_)["dtype"].get<std::string>()).value_or(DType::boolean);
  double largest_sample_ = 0;
};

TEST(Statistics, AgreeWithPyTorchInFloat64ToOneRounding) {
  const json& cases = vectors("stats")["cases"];
  ASSERT_EQ(cases.size(), 61U);
  for (const json& each : cases) {
    // Its 16 million samples would take minutes there.
    if (is_sanitized && each["count"] > 1'000'000) continue;
    SCOPED_TRACE(each["name"].get<std::string>());
    const Report report =
        run_sized({.ranks = static_cast<int>(each["ranks"].size())}, RecordedCase(each));
    const bool warns = each["name"] == "nan_input_float32" && report.ranks > 0 &&
                       report.backend == Backend::emulator;
    EXPECT_EQ(report.findings.size(), warns ? 1U : 0U);
  }
}

SIZED_RANK_TEST(Statistics, AreLocalWithoutSyncOrWithoutAGroup) {
  if (self.rank() == 1) return;  // So a collective would never end.
  const Tensor samples = self.tensor({1.F, 2.F, 6.F}, {3});
  for (const auto& [mean, var, count] : {mean_var(self.world(), samples, {.sync = false}),
                                         mean_var(ProcessGroup(), samples), mean_var(samples)}) {
    EXPECT_EQ(floats_of(mean), Floats{3});
    EXPECT_EQ(floats_of(var), Floats{7});
    EXPECT_EQ(count, 3);
  }
  const MeanStd local = mean_std(samples, {.eps = 9});
  EXPECT_EQ(floats_of(local.std), Floats{4});
  EXPECT_EQ(floats_of(local.backward({}, self.full({}, 8))), (Floats{-2, -1, 3}));
}

SIZED_RANK_TEST(Statistics, TakeTwoCallsForwardAndOneBackwardWhoseSizesAreThoseOfTheFeatures) {
  if (self.rank() == 0) {
    const MeanVar result = mean_var(self.world(), self.full({1000, 5}, 2));
    EXPECT_EQ(result.count, 1000);
    result.backward(result.mean, result.var);
    return;
  }
  // This is all that a rank without samples has to say.
  for (const std::int64_t doubles : {5 + 1, 2 * 5, 2 * 5})
    self.world().all_reduce(self.zeros({doubles}, DType::float64));
}

SIZED_RANK_TEST(Statistics, AreOfTheGroupThatIsGiven, {.ranks = 4}) {
  const ProcessGroup pair = self.world().split(self.rank() % 2, 0).value_or(self.world());
  const auto [mean, var, count] = mean_var(pair, self.full({}, self.rank()), {.dim = -1});
  EXPECT_EQ(mean.shape(), Shape{});
  EXPECT_EQ(floats_of(mean), Floats{static_cast<float>(1 + (self.rank() % 2))});
  EXPECT_EQ(floats_of(var), Floats{2});
}

SIZED_RANK_TEST(Statistics, RoundOnceAndNotThroughFloat32, {.ranks = 1}) {
  // The mean is 2^-26 above the middle between two float16 values, and float32 would lose that.
  const Tensor samples = self.tensor({4.0, 0x1p-9, 0x1p-24, 0.0}, {4}).to(DType::float16);
  EXPECT_EQ(doubles_of(mean_var(samples).mean), Doubles{1 + 0x1p-10});
}

SIZED_RANK_TEST(Statistics, OfAnInfinityHaveThatMean, {.ranks = 1}) {
  const MeanVar result = mean_var(self.tensor({1.0, -HUGE_VAL}, {2}));
  EXPECT_EQ(doubles_of(result.mean), Doubles{-HUGE_VAL});
  EXPECT_TRUE(std::isnan(doubles_of(result.var)[0]));
}

SIZED_RANK_TEST(Statistics, GiveTheMeansGradientEvenWhereTheVarianceIsUndefined, {.ranks = 1}) {
  const MeanStd result = mean_std(self.full({1}, 5));
  EXPECT_EQ(floats_of(result.backward(self.full({}, 3), {})), Floats{3});
}

SIZED_RANK_TEST(Statistics, CountMetaSamplesBeyond32Bits) {
  const Tensor samples = self.meta({5'000'000'000 + self.rank(), 3}, DType::bfloat16);
  const MeanVar result = mean_var(self.world(), samples);
  EXPECT_EQ(result.count, 10'000'000'001);
  EXPECT_TRUE(result.var.is_meta());
  EXPECT_EQ(result.backward(result.mean, result.var).shape(), samples.shape());
}

SIZED_RANK_TEST(Statistics, OfNoFeaturesStillCount) {
  const MeanVar result = mean_var(self.world(), self.zeros({3, 0}));
  EXPECT_EQ(result.count, 6);
  EXPECT_EQ(result.mean.shape(), Shape{0});
}

SIZED_RANK_TEST(Statistics, RefuseBadArgumentsBeforeSendingAnything) {
  const ProcessGroup world = self.world();
  const Tensor samples = self.zeros({4, 2});
  if (self.rank() == 0) {
    EXPECT_ERROR(mean_var(world, Tensor()), UsageError, "mean_var: expected a tensor, but");
    EXPECT_ERROR(mean_std(world, samples.to(DType::int32)), UsageError, "float64, got int32");
    EXPECT_ERROR(mean_var(samples.to(DType::float8_e4m3)), UsageError, "got float8_e4m3");
    EXPECT_ERROR(mean_var(world, samples, {.dim = 2}), UsageError,
                 "expected a dim from -2 to 1 for the shape [4, 2], got 2");
    EXPECT_ERROR(mean_var(world, samples, {.dim = -3}), UsageError, "got -3");
    EXPECT_ERROR(mean_std(world, samples, {.eps = -1}), UsageError, "eps of 0 or more, got -1");
    EXPECT_ERROR(world.batch([&] { mean_var(world, samples); }), UsageError, "outside a batch");
    EXPECT_ERROR(MeanVar().backward({}, {}), UsageError, "but this one is empty");
  }
  const MeanVar result = mean_var(world, samples);
  EXPECT_ERROR(result.backward(samples, {}), UsageError,
               "expected the mean's gradient to have the shape [2], got [4, 2]");
  EXPECT_ERROR(result.backward({}, self.meta({2})), UsageError, "got it on the meta device");
}

SIZED_RANK_TEST(Statistics, RefuseToGoBackwardOnceTheSamplesHaveChanged) {
  const Tensor samples = self.zeros({4});
  const MeanVar before_add = mean_var(samples);
  samples.narrow(1, 1).add(1);
  EXPECT_ERROR(before_add.backward({}, {}), UsageError, "has been written to since");

  const MeanVar before_call = mean_var(samples);
  self.world().all_reduce(samples);
  EXPECT_ERROR(before_call.backward({}, {}), UsageError, "has been written to since");
}

}  // namespace
}  // namespace ranksim::tests
