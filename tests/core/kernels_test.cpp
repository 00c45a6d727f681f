#include "core/kernels/kernel.hpp"
#include "core/platform/device.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using namespace detail;

Operand operand(Doubles& values, const Box& box) {
  return {reinterpret_cast<std::byte*>(values.data()), DType::float64, box};
}

/// Whole numbers, whose sums are exact in any order.
Doubles numbered(const Box& box, double step) {
  Doubles values(static_cast<std::size_t>(volume(box)));
  double next = 0;
  for (double& value : values) value = next += step;
  return values;
}

/// Each axis is empty, single, short, or longer than a tile.
std::vector<Box> boxes() {
  std::vector<Box> all;
  for (const std::int64_t outer : {0, 1, 3, 70}) {
    for (const std::int64_t middle : {0, 1, 2, 129}) {
      for (const std::int64_t inner : {0, 1, 5, 65}) {
        if (outer * middle * inner < 50'000) all.push_back({outer, middle, inner});
      }
    }
  }
  return all;
}

/// Where element `index` of a box lies in the one that has `axis` collapsed.
std::size_t collapsed_index(const Box& box, std::size_t axis, std::size_t index) {
  const auto flat = static_cast<std::int64_t>(index);
  Box place{flat / box[2] / box[1], flat / box[2] % box[1], flat % box[2]};
  place[axis] = 0;
  const Box small = collapsed(box, axis);
  return static_cast<std::size_t>((((place[0] * small[1]) + place[1]) * small[2]) + place[2]);
}

TEST(HostKernels, RepeatAnOperandAlongAnyAxisAndWriteInPlace) {
  for (const Box& box : boxes()) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      Doubles values = numbered(box, 1);
      Doubles repeated = numbered(collapsed(box, axis), 7);
      Doubles expected = values;
      for (std::size_t index = 0; index < values.size(); ++index)
        expected[index] += 2 * repeated[collapsed_index(box, axis, index)];

      host_device().evaluate({formula::Blend{1, 2},
                              box,
                              {operand(values, box), operand(repeated, collapsed(box, axis))},
                              {operand(values, box)}});
      ASSERT_TRUE(are_near(values, expected, 0)) << ::testing::PrintToString(box) << axis;
    }
  }
}

TEST(HostKernels, SumAlongAnyAxisEvenAnEmptyOne) {
  for (const Box& box : boxes()) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      Doubles values = numbered(box, 1);
      Doubles sums = numbered(collapsed(box, axis), -1);
      Doubles expected(sums.size());
      for (std::size_t index = 0; index < values.size(); ++index)
        expected[collapsed_index(box, axis, index)] += values[index];

      host_device().sum(
          {formula::Identity{}, box, {operand(values, box)}, {operand(sums, collapsed(box, axis))}},
          axis);
      ASSERT_TRUE(are_near(sums, expected, 0)) << ::testing::PrintToString(box) << axis;
    }
  }
}

// A device without Eigen runs them so.
TEST(Formulas, WorkOnPlainDoubles) {
  const formula::Spread spread{.count = 4, .degrees_of_freedom = 3, .is_root = true, .eps = 7};
  EXPECT_EQ(formula::MeanAndSpread{spread}(10.0, 2.0, 28.0), (std::array{10.5, 4.0}));
  EXPECT_EQ(formula::GradientLine{spread}(8.0, 24.0, 2.0, 28.0), (std::array{2.0, 2.0}));
  EXPECT_EQ((formula::ClippedFactor{4, 0.5}(8.0, 16.0)), std::array{2.0});
  EXPECT_EQ((formula::Descent{0.5, 0.25, 2}(1.0, 2.0, 3.0, 2.0, 0.5, 4.0, 10.0)),
            (std::array{4.0, 3.0}));
}

}  // namespace
}  // namespace ranksim::tests
