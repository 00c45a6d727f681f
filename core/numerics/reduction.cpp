#include "core/numerics/reduction.hpp"

#include <algorithm>
#include <functional>

#include "core/numerics/arithmetic.hpp"
#include "core/numerics/convert.hpp"
#include "core/numerics/simd/simd.hpp"

namespace ranksim::detail {
namespace {

using Kind = ReduceOp::Kind;

template <class T, class Function, class... Operands>
void transform(std::byte* out, std::int64_t first, std::int64_t count, Function function,
               Operands... operands) {
  auto* const results = reinterpret_cast<T*>(out);
  for (std::int64_t index = first; index < count; ++index) {
    results[index] = function(reinterpret_cast<const T*>(operands)[index]...);
  }
}

/// Few enough for their wide sums to stay in the cache.
constexpr std::int64_t block_elements = 1024;

struct SumBlock {
  template <class T>
  const T* in(const std::byte* input) const {
    return reinterpret_cast<const T*>(input + offset);
  }

  std::span<const std::byte* const> inputs;
  std::int64_t offset;
  std::int64_t count;
};

// Each sum begins with -0, which changes nothing that it is added to.

void sum_as_floats(const SumBlock& block, DType dtype, std::byte* results) {
  alignas(64) std::array<float, block_elements> sums;
  alignas(64) std::array<float, block_elements> values;
  sums.fill(-0.0F);
  for (const std::byte* const input : block.inputs) {
    convert(input + block.offset, dtype, reinterpret_cast<std::byte*>(values.data()),
            DType::float32, block.count);
    std::transform(sums.begin(), sums.begin() + block.count, values.begin(), sums.begin(),
                   std::plus());
  }
  convert(reinterpret_cast<const std::byte*>(sums.data()), DType::float32, results, dtype,
          block.count);
  // A cast keeps a NaN's sign, where a sum gives the one NaN.
  if (std::none_of(sums.begin(), sums.begin() + block.count,
                   [](float sum) { return std::isnan(sum); }))
    return;
  visit_dtype(dtype, [&]<class T> {
    if constexpr (Half<T>) {
      transform<T>(
          results, 0, block.count, [](T sum) { return nccl::rounded<T>(sum.widen()); }, results);
    }
  });
}

void sum_as_doubles(const SumBlock& block, float* results) {
  std::int64_t index =
      simd::sum_as_doubles(results, block.inputs.data(), block.inputs.size(),
                           block.offset / std::int64_t{sizeof(float)}, block.count);
  for (; index < block.count; ++index) {
    double sum = -0.0;
    for (const std::byte* const input : block.inputs)
      sum += static_cast<double>(block.in<float>(input)[index]);
    results[index] = nccl::rounded<float, double>(sum);
  }
}

/// No type is wider on every processor, so a second double takes what each addition loses.
void sum_with_carry(const SumBlock& block, double* results) {
  for (std::int64_t index = 0; index < block.count; ++index) {
    double sum = -0.0;
    double lost = 0;
    for (const std::byte* const input : block.inputs) {
      const double value = block.in<double>(input)[index];
      const double next = sum + value;
      lost += std::abs(sum) >= std::abs(value) ? (sum - next) + value : (value - next) + sum;
      sum = next;
    }
    results[index] = nccl::rounded<double>(lost != 0 && std::isfinite(lost) ? sum + lost : sum);
  }
}

}  // namespace

bool has_op(DType dtype, ReduceOp op) {
  if (op.kind == Kind::premul_sum) return is_floating_point(dtype) && size_of(dtype) > 1;
  return op.kind != Kind::avg || dtype != DType::boolean;
}

Reduction::Reduction(DType dtype, ReduceOp op, int ranks, Numerics numerics,
                     std::uint64_t whole_factor)
    : dtype_(dtype),
      kind_(op.kind),
      ranks_(ranks),
      divides_sum_(kind_ == Kind::avg && (!is_floating_point(dtype) || numerics == Numerics::hccl)),
      scales_inputs_(kind_ == Kind::premul_sum || (kind_ == Kind::avg && !divides_sum_)),
      factor_(kind_ == Kind::avg ? 1.0 / ranks : op.factor),
      whole_factor_(whole_factor) {}

void Reduction::begin(std::byte* out, const std::byte* input, std::int64_t count) const {
  if (out == nullptr) return;
  if (!scales_inputs_) {
    if (out != input) convert(input, dtype_, out, dtype_, count);
    return;
  }
  const std::int64_t done = simd::scale(dtype_, factor_, out, input, nullptr, count);
  visit_dtype(dtype_, [&]<class T> {
    if constexpr (AnyFloat<T>) {
      const T factor = nccl::scale_factor<T>(factor_);
      transform<T>(
          out, done, count, [factor](T value) { return nccl::multiply(value, factor); }, input);
    } else if constexpr (std::integral<T>) {
      const auto step = [this](T value) {
        return nccl::multiply(value, static_cast<T>(whole_factor_));
      };
      transform<T>(out, done, count, step, input);
    }
  });
}

void Reduction::fold(std::byte* out, const std::byte* input, const std::byte* partial,
                     std::int64_t count) const {
  if (out == nullptr || !scales_inputs_) {
    merge(out, input, partial, count);
    return;
  }
  const std::int64_t done = simd::scale(dtype_, factor_, out, input, partial, count);
  visit_dtype(dtype_, [&]<class T> {
    if constexpr (AnyFloat<T>) {
      const T factor = nccl::scale_factor<T>(factor_);
      const auto step = [factor](T value, T sum) { return nccl::multiply_add(value, factor, sum); };
      transform<T>(out, done, count, step, input, partial);
    } else if constexpr (std::integral<T>) {
      const auto step = [this](T value, T sum) {
        return nccl::add(nccl::multiply(value, static_cast<T>(whole_factor_)), sum);
      };
      transform<T>(out, done, count, step, input, partial);
    }
  });
}

void Reduction::merge(std::byte* out, const std::byte* left, const std::byte* right,
                      std::int64_t count) const {
  if (out == nullptr) return;
  if (is_bitwise(kind_)) {
    const auto apply = [&](auto step) {
      transform<std::byte>(out, 0, count * size_of(dtype_), step, left, right);
    };
    if (kind_ == Kind::band) apply(std::bit_and<std::byte>());
    if (kind_ == Kind::bor) apply(std::bit_or<std::byte>());
    if (kind_ == Kind::bxor) apply(std::bit_xor<std::byte>());
    return;
  }
  const std::int64_t done = simd::merge(dtype_, kind_, out, left, right, count);
  visit_dtype(dtype_, [&]<class T> {
    const auto apply = [&](auto step) { transform<T>(out, done, count, step, left, right); };
    switch (kind_) {
      case Kind::product: apply([](T a, T b) { return nccl::multiply(a, b); }); break;
      case Kind::min: apply([](T a, T b) { return nccl::extreme<false>(a, b); }); break;
      case Kind::max: apply([](T a, T b) { return nccl::extreme<true>(a, b); }); break;
      case Kind::sum:
      case Kind::avg:
      case Kind::premul_sum: apply([](T a, T b) { return nccl::add(a, b); }); break;
      case Kind::band:
      case Kind::bor:
      case Kind::bxor: broken_invariant("a bitwise reduction has no arithmetic");
    }
  });
}

void Reduction::at_once(std::byte* out, std::span<const std::byte* const> inputs,
                        std::int64_t count) const {
  RANKSIM_ASSERT(inputs.size() > 1 && !scales_inputs_ && !divides_sum_);
  if (out == nullptr) return;
  const std::int64_t width = size_of(dtype_);
  for (std::int64_t first = 0; first < count; first += block_elements) {
    const SumBlock block{inputs, first * width, std::min(block_elements, count - first)};
    std::byte* const results = out + block.offset;
    if (kind_ != Kind::sum || !is_floating_point(dtype_)) {
      alignas(64) std::array<std::byte, block_elements * 8> partial;
      const std::byte* left = inputs.front() + block.offset;
      for (const std::byte* const input : inputs.subspan(1)) {
        merge(partial.data(), left, input + block.offset, block.count);
        left = partial.data();
      }
      std::copy_n(partial.data(), block.count * width, results);
    } else if (dtype_ == DType::float64) {
      sum_with_carry(block, reinterpret_cast<double*>(results));
    } else if (dtype_ == DType::float32) {
      sum_as_doubles(block, reinterpret_cast<float*>(results));
    } else {
      sum_as_floats(block, dtype_, results);
    }
  }
}

void Reduction::finish(std::byte* partial, std::int64_t count) const {
  if (partial == nullptr || !divides_sum_) return;
  visit_dtype(dtype_, [&]<class T> {
    if constexpr (!std::same_as<T, Boolean>) {
      transform<T>(partial, 0, count, [this](T sum) { return nccl::divide(sum, ranks_); }, partial);
    }
  });
}

}  // namespace ranksim::detail
