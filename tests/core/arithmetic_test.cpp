#include "core/numerics/arithmetic.hpp"

#include <gtest/gtest.h>

#include <ranksim/random.hpp>

namespace ranksim::detail {
namespace {

TEST(FusedMultiplyAdd, ATinyAddendBreaksATieThatADoubleWouldHide) {
  // 1.5 * (1 + 2^-7) lies halfway between two bfloat16s, and rounds up to the even one. Less
  // 2^-100 it must round down, though a double cannot tell the two sums apart.
  const BFloat16 value = BFloat16::round(1.5);
  const BFloat16 factor = BFloat16::round(1 + 0x1p-7);

  EXPECT_EQ(nccl::multiply_add(value, factor, BFloat16::round(0)).widen(), 1.515625F);
  EXPECT_EQ(nccl::multiply_add(value, factor, BFloat16::round(-0x1p-100)).widen(), 1.5078125F);
}

/// A float16 is a whole number of 2^-24, so a product is one of 2^-48.
__int128_t in_units(Float16 number, int exponent) {
  return static_cast<__int128_t>(std::ldexp(static_cast<double>(number.widen()), exponent));
}

TEST(FusedMultiplyAdd, Float16IsNearestToTheExactResult) {
  Random random(1);
  const auto finite = [&] {
    return Float16{static_cast<std::uint16_t>(random.below(0x7C00) | (random.below(2) << 15U))};
  };
  int checked = 0;
  for (int trial = 0; trial < 200'000; ++trial) {
    const Float16 value = finite();
    const Float16 factor = finite();
    const Float16 partial = finite();
    const Float16 result = nccl::multiply_add(value, factor, partial);
    const unsigned magnitude = result.bits & Float16::nan_code;
    if (magnitude == 0 || magnitude >= Float16::largest_code) continue;

    const __int128_t exact = (in_units(value, 24) * in_units(factor, 24)) + in_units(partial, 48);
    const auto error = [&](int step) {
      const __int128_t difference =
          in_units({static_cast<std::uint16_t>(result.bits + step)}, 48) - exact;
      return difference < 0 ? -difference : difference;
    };
    const __int128_t runner_up = std::min(error(-1), error(1));
    ASSERT_TRUE(error(0) < runner_up || (error(0) == runner_up && result.bits % 2 == 0))
        << value.widen() << " * " << factor.widen() << " + " << partial.widen();
    ++checked;
  }
  EXPECT_GT(checked, 100'000);
}

TEST(Float8, AnAverageRoundsTheProductBeforeItAdds) {
  // 1.125 * 1.125 = 1.265625, which narrows to 1.25.
  const Float8E4M3 value = Float8E4M3::round(1.125);
  EXPECT_EQ(nccl::multiply_add(value, value, Float8E4M3::round(-1.25)).widen(), 0);
  EXPECT_EQ(nccl::scale_factor<Float8E4M3>(1.0 / 1024).widen(), 0);
}

TEST(Nan, HasOneBitPatternWhateverCausedIt) {
  const float infinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(std::bit_cast<std::uint32_t>(nccl::add(infinity, -infinity)), 0x7FFF'FFFFU);
  EXPECT_EQ(nccl::add(Float16{0xFE01}, Float16{0}).bits, 0x7FFF);
  EXPECT_EQ(nccl::add(Float8E5M2{0xFD}, Float8E5M2{0}).bits, 0x7F);
}

}  // namespace
}  // namespace ranksim::detail
