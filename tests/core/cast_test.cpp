#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

/// The vectors spell a bit pattern with its most significant digit first.
Tensor element(const json& pattern, DType dtype) {
  std::string bytes = from_hex(pattern.get<std::string>());
  std::ranges::reverse(bytes);
  return this_rank().zeros({}, dtype).copy_from_bytes(bytes_of(bytes));
}

DType dtype_in(const json& name) {
  return dtype_named(name.get<std::string>()).value_or(DType::boolean);
}

/// PyTorch's own NaNs differ between its code paths, so any NaN matches any other.
::testing::AssertionResult same_element(const Tensor& actual, const Tensor& expected) {
  const bool both_nan = std::isnan(floats_of(actual)[0]) && std::isnan(floats_of(expected)[0]);
  if (both_nan || actual.to_bytes() == expected.to_bytes()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << to_hex(actual.to_bytes()) << " is not " << to_hex(expected.to_bytes());
}

RANK_TEST(Cast, NarrowsAsPyTorchDoes, {.ranks = 1}) {
  int rows = 0;
  for (const json& table : vectors("dtypes")["casts"]) {
    const DType to = dtype_in(table["to"]);
    for (const json& group : table["groups"]) {
      for (const json& row : group) {
        const Tensor cast = element(row[0], dtype_in(table["from"])).to(to);
        ASSERT_TRUE(same_element(cast, element(row[1], to))) << row << " to " << name_of(to);
        ++rows;
      }
    }
  }
  EXPECT_GT(rows, 3000);
}

RANK_TEST(Cast, WidensEveryFloat8AsPyTorchDoes, {.ranks = 1}) {
  for (const char* const name : {"float8_e4m3fn", "float8_e5m2"}) {
    for (std::size_t code = 0; code < 256; ++code) {
      const std::array bytes{static_cast<std::byte>(code)};
      const Tensor wide = self.zeros({}, dtype_in(name)).copy_from_bytes(bytes).to(DType::float32);
      ASSERT_TRUE(
          same_element(wide, element(vectors("dtypes")["widen"][name][code], DType::float32)))
          << name << code;
    }
  }
}

RANK_TEST(Cast, EverySixteenBitFloatSurvivesARoundTrip, {.ranks = 1}) {
  std::vector<std::uint16_t> codes(65536);
  for (std::size_t code = 0; code < codes.size(); ++code)
    codes[code] = static_cast<std::uint16_t>(code);
  for (const auto& [dtype, nans] : {std::pair(DType::float16, 2046), {DType::bfloat16, 254}}) {
    const Tensor original = self.borrow(codes.data(), {65536}, dtype);
    std::vector<std::uint16_t> again(codes.size());
    self.borrow(again.data(), {65536}, dtype).copy_from(original.to(DType::float64));

    const Floats values = floats_of(original);
    EXPECT_EQ(std::ranges::count_if(values, [](float value) { return std::isnan(value); }), nans);
    for (std::size_t code = 0; code < codes.size(); ++code) {
      ASSERT_EQ(again[code], std::isnan(values[code]) ? 0x7FFF : code) << name_of(dtype);
    }
  }
}

RANK_TEST(Cast, FloatsTruncateAndSaturateIntoIntegersWhileIntegersWrap, {.ranks = 1}) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const Tensor reals = self.tensor({-1.9, 1.9, 1e30, -1e30, nan}, {5});

  EXPECT_EQ(ints_of(reals.to(DType::int8)), (Ints{-1, 1, 127, -128, 0}));
  EXPECT_EQ(reals.to_vector<std::uint64_t>(), (std::vector<std::uint64_t>{0, 1, UINT64_MAX, 0, 0}));
  EXPECT_EQ(ints_of(self.tensor({257, -1, 256}, {3}).to(DType::uint8)), (Ints{1, 255, 0}));
  EXPECT_EQ(self.tensor({256, 0}, {2}).to_vector<bool>(), (std::vector{true, false}));
}

}  // namespace
}  // namespace ranksim::tests
