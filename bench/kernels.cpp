// The sum of two arrays of 16-bit floats that are in the cache: ours, and Eigen's.

#include <benchmark/benchmark.h>

#include <Eigen/Core>

#include "core/numerics/reduction.hpp"

namespace {

using ranksim::DType;

constexpr Eigen::Index count = 4096;

template <class Half>
struct Operands {
  using Array = Eigen::Array<Half, Eigen::Dynamic, 1>;

  Array left = Eigen::ArrayXf::Random(count).cast<Half>();
  Array right = Eigen::ArrayXf::Random(count).cast<Half>();
  Array sum = Array::Zero(count);
};

template <class Half>
void sum_with_eigen(benchmark::State& state) {
  Operands<Half> operands;
  while (state.KeepRunning()) {
    operands.sum = operands.left + operands.right;
    benchmark::DoNotOptimize(operands.sum.data());
    benchmark::ClobberMemory();
  }
}

template <class Half, DType Type>
void sum_with_ranksim(benchmark::State& state) {
  Operands<Half> operands;
  const ranksim::detail::Reduction reduction(Type, ranksim::ReduceOp::sum, 2,
                                             ranksim::Numerics::nccl);
  const auto bytes_of = [](auto& array) { return reinterpret_cast<std::byte*>(array.data()); };
  while (state.KeepRunning()) {
    reduction.merge(bytes_of(operands.sum), bytes_of(operands.left), bytes_of(operands.right),
                    count);
    benchmark::ClobberMemory();
  }
  if ((operands.sum != operands.left + operands.right).any())
    state.SkipWithError("the sums differ");
}

BENCHMARK(sum_with_eigen<Eigen::half>)->Name("float16/eigen");
BENCHMARK(sum_with_ranksim<Eigen::half, DType::float16>)->Name("float16/ranksim");
BENCHMARK(sum_with_eigen<Eigen::bfloat16>)->Name("bfloat16/eigen");
BENCHMARK(sum_with_ranksim<Eigen::bfloat16, DType::bfloat16>)->Name("bfloat16/ranksim");

}  // namespace
