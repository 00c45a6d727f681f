#include "core/numerics/simd/simd.hpp"

#include <cstring>

#include "core/numerics/arithmetic.hpp"
#include "core/numerics/cast.hpp"
#include "core/numerics/convert.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/numerics/reduction.hpp"
#include "core/support/hash.hpp"
#include "core/support/vectors.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using namespace detail;

constexpr std::array floats{DType::float8_e4m3, DType::float8_e5m2, DType::float16,
                            DType::bfloat16,    DType::float32,     DType::float64};

template <class T>
std::byte* raw(std::vector<T>& elements) {
  return reinterpret_cast<std::byte*>(elements.data());
}

template <class T>
std::uint64_t code_of(T element) {
  std::uint64_t code = 0;
  std::memcpy(&code, &element, sizeof element);
  return code;
}

template <class T>
T with_code(std::uint64_t code) {
  T element{};
  std::memcpy(&element, &code, sizeof element);
  return element;
}

/// Every code of a narrow float. Of a wide one: each narrow value and each tie between two, with
/// their neighbours, and random codes. The odd length leaves a tail.
template <class T>
std::vector<T> inputs_to_cast() {
  std::vector<T> inputs(1);
  Random random(7, 0);
  for (std::uint32_t code = 0; code < (sizeof(T) == 1 ? 256U : 65536U); ++code) {
    if constexpr (Narrow<T>) {
      inputs.push_back(with_code<T>(code));
    } else {
      const auto tie = [&]<class Half>(Half) {
        return static_cast<T>(with_code<Half>(code).widen()) / 2 +
               static_cast<T>(with_code<Half>(code + 1).widen()) / 2;
      };
      for (const T value :
           {tie(Float16{}), tie(BFloat16{}), static_cast<T>(with_code<Float16>(code).widen())}) {
        for (const std::uint64_t step : {0U, 1U, 2U})
          inputs.push_back(with_code<T>(code_of(value) + step - 1));
      }
      inputs.push_back(with_code<T>(random.next()));
    }
  }
  return inputs;
}

/// Every pair of 8-bit codes. Wider ones are random, and by turns special, opposite or close.
template <class T>
std::array<std::vector<T>, 2> operands() {
  constexpr std::size_t sign_place = (8 * sizeof(T)) - 1;
  constexpr std::array specials{0.0, -0.0, 1.0, HUGE_VAL, -HUGE_VAL, double{NAN}, 65504.0, 3.3e38};
  Random random(11, sizeof(T));
  const auto special = [&] { return cast<T>(specials.at(random.below(specials.size()))); };
  std::array<std::vector<T>, 2> sides;
  for (std::uint64_t index = 0; index < 65536 + 5; ++index) {
    T left = with_code<T>(sizeof(T) == 1 ? index : random.next());
    T right = with_code<T>(sizeof(T) == 1 ? index >> 8U : random.next());
    // In runs, since one extreme element sends its whole vector down the scalar path.
    const std::uint64_t style = sizeof(T) == 1 ? 0 : index / 64 % 5;
    if (style == 1) left = special();
    if (style == 1 || style == 2) right = special();
    if (style == 3) right = with_code<T>((code_of(left) ^ (1ULL << sign_place)) + random.below(5));
    if (style == 4) {
      left = cast<T>(random.uniform() - 0.5);
      right = cast<T>(std::ldexp(random.uniform() - 0.5, 8 - static_cast<int>(random.below(48))));
    }
    sides[0].push_back(left);
    sides[1].push_back(right);
  }
  return sides;
}

template <class T, class Scalar>
::testing::AssertionResult agree(const std::vector<T>& results, Scalar scalar) {
  for (std::size_t index = 0; index < results.size(); ++index) {
    const std::uint64_t expected = code_of<T>(scalar(index));
    if (code_of(results[index]) != expected) {
      return ::testing::AssertionFailure() << "element " << index << " has the code "
                                           << code_of(results[index]) << ", and not " << expected;
    }
  }
  return ::testing::AssertionSuccess();
}

/// Runs with one of the instruction sets that this processor has.
class Simd : public ::testing::TestWithParam<Vectors> {
 protected:
  void SetUp() override {
    if (GetParam() > widest_vectors()) GTEST_SKIP() << "this processor lacks it";
    vectors_in_use = GetParam();
  }
  void TearDown() override { vectors_in_use = widest_vectors(); }
};

std::string name_of_vectors(const ::testing::TestParamInfo<Vectors>& each) {
  return std::array{"Baseline", "Avx2", "Avx512"}.at(each.index);
}

INSTANTIATE_TEST_SUITE_P(Each, Simd,
                         ::testing::Values(Vectors::baseline, Vectors::avx2, Vectors::avx512),
                         name_of_vectors);

TEST_P(Simd, HashesAsTheBaselineDoes) {
  std::vector<std::uint64_t> words(700);
  Random random(3, 0);
  for (std::uint64_t& word : words) word = random.next();
  for (const std::size_t size : {240U, 241U, 1024U, 1025U, 5000U}) {
    for (const std::uint64_t seed : {0U, 9U}) {
      const auto bytes = std::as_bytes(std::span(words)).subspan(1, size);
      vectors_in_use = Vectors::baseline;
      const std::uint64_t expected = hash_bytes(bytes, seed);
      vectors_in_use = GetParam();
      EXPECT_EQ(hash_bytes(bytes, seed), expected) << size;
    }
  }
}

TEST_P(Simd, CastsEveryNarrowFloatAsTheScalarFormDoes) {
  for (const DType from : floats) {
    visit_dtype(from, [&]<class From> {
      if constexpr (AnyFloat<From>) {
        std::vector<From> inputs = inputs_to_cast<From>();
        for (const DType to : floats) {
          visit_dtype(to, [&]<class To> {
            if constexpr (AnyFloat<To> && !std::same_as<From, To>) {
              std::vector<To> results(inputs.size());
              convert(raw(inputs), from, raw(results), to, std::ssize(inputs));
              EXPECT_TRUE(
                  agree(results, [&](std::size_t index) { return cast<To>(inputs[index]); }))
                  << name_of(from) << " to " << name_of(to);
            }
          });
        }
      }
    });
  }
}

TEST_P(Simd, MergesAsTheScalarFormDoes) {
  for (auto dtype = DType::int8; dtype <= DType::float64;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    visit_dtype(dtype, [&]<class T> {
      std::array sides = operands<T>();
      const auto check = [&](ReduceOp op, T (*step)(T, T)) {
        std::vector<T> results = sides[0];
        Reduction(dtype, op, 3, Numerics::nccl)
            .merge(raw(results), raw(results), raw(sides[1]), std::ssize(results));
        EXPECT_TRUE(agree(
            results, [&](std::size_t index) { return step(sides[0][index], sides[1][index]); }))
            << name_of(dtype) << " " << name_of(op);
      };
      check(ReduceOp::sum, nccl::add<T>);
      check(ReduceOp::product, nccl::multiply<T>);
      check(ReduceOp::min, nccl::extreme<false, T>);
      check(ReduceOp::max, nccl::extreme<true, T>);
    });
  }
}

TEST_P(Simd, ScalesAsTheScalarFormDoes) {
  for (const DType dtype : floats) {
    visit_dtype(dtype, [&]<class T> {
      if constexpr (AnyFloat<T>) {
        std::array sides = operands<T>();
        for (const double number : {1.0 / 3, -1.5, 1.0 / 1000, 0.0, 0x1p100}) {
          const Reduction reduction(dtype, ReduceOp::premul_sum(number), 3, Numerics::nccl);
          const T factor = nccl::scale_factor<T>(number);
          std::vector<T> results = sides[1];
          reduction.fold(raw(results), raw(sides[0]), raw(results), std::ssize(results));
          EXPECT_TRUE(agree(results,
                            [&](std::size_t index) {
                              return nccl::multiply_add(sides[0][index], factor, sides[1][index]);
                            }))
              << name_of(dtype) << " times " << number << ", and added";
          reduction.begin(raw(results), raw(sides[0]), std::ssize(results));
          EXPECT_TRUE(agree(
              results, [&](std::size_t index) { return nccl::multiply(sides[0][index], factor); }))
              << name_of(dtype) << " times " << number;
        }
      }
    });
  }
}

TEST_P(Simd, FindsTheLargestMagnitudeAnywhere) {
  constexpr std::int64_t count = 301;
  for (const DType dtype : floats) {
    for (const std::int64_t place : {0, 77, 300}) {
      std::vector<double> values(count, 1.5);
      values[static_cast<std::size_t>(place)] = -6;
      std::vector<double> memory(count);
      convert(raw(values), DType::float64, raw(memory), dtype, count);
      const Buffer buffer{raw(memory), count};
      EXPECT_EQ(largest_magnitude({&buffer, 1}, dtype), 6) << name_of(dtype) << " at " << place;
    }
  }
}

TEST_P(Simd, IsUsedWhereTheProcessorHasVectors) {
  if (GetParam() == Vectors::baseline) GTEST_SKIP() << "it may have none";
  std::vector<double> zeros(256);
  std::vector<double> out(256);
  for (const DType dtype : floats) {
    EXPECT_EQ(simd::merge(dtype, ReduceOp::Kind::sum, raw(out), raw(zeros), raw(zeros), 256), 256);
    EXPECT_EQ(simd::scale(dtype, 0.5, raw(out), raw(zeros), raw(zeros), 256), 256);
  }
  EXPECT_EQ(simd::cast(raw(zeros), DType::float32, raw(out), DType::bfloat16, 256), 256);
}

}  // namespace
}  // namespace ranksim::tests
