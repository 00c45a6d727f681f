#include "core/numerics/arithmetic.hpp"
#include "core/numerics/simd/dispatch.hpp"
#include "core/numerics/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/simd/reductions.cpp"
#include <hwy/foreach_target.h>

#include "core/numerics/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ranksim::detail::simd::HWY_NAMESPACE {

using Kind = ReduceOp::Kind;

#if RANKSIM_HAS_LANES
/// As `nccl::rounded`.
template <AnyFloat T, class D>
HWY_INLINE void store_rounded(D d, hn::Vec<D> value, T* elements) {
  if constexpr (Float8<T>) {
    store_narrow(d, through_float16(d, value), elements, OnOverflow::saturate);
  } else if constexpr (Half<T>) {
    store_narrow(d, value, elements);
  } else {
    hn::StoreU(canonical(d, value), d, elements);
  }
}

template <bool Greatest, class D>
HWY_INLINE hn::Vec<D> extreme(D, hn::Vec<D> a, hn::Vec<D> b) {
  // Equal numbers differ at most in the sign of a zero.
  const auto tie = Greatest ? hn::And(a, b) : hn::Or(a, b);
  const auto ordered = hn::IfThenElse(Greatest ? hn::Gt(a, b) : hn::Lt(a, b), a, b);
  return hn::IfThenElse(hn::Eq(b, b), hn::IfThenElse(hn::Eq(a, b), tie, ordered), a);
}

template <AnyFloat T>
std::int64_t merge_floats(Kind kind, T* out, const T* left, const T* right, std::int64_t count) {
  const hn::ScalableTag<Wide<T>> d;
  const auto apply = [=](auto step) HWY_ATTR {
    return for_each_vector(d, count, [=](std::int64_t index) HWY_ATTR {
      store_rounded(d, step(load(d, left + index), load(d, right + index)), out + index);
    });
  };
  using V = hn::Vec<decltype(d)>;
  if (kind == Kind::product) return apply([](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
  if (kind == Kind::min) return apply([d](V a, V b) HWY_ATTR { return extreme<false>(d, a, b); });
  if (kind == Kind::max) return apply([d](V a, V b) HWY_ATTR { return extreme<true>(d, a, b); });
  return apply([](V a, V b) HWY_ATTR { return hn::Add(a, b); });
}

template <std::integral T>
std::int64_t merge_integers(Kind kind, T* out, const T* left, const T* right, std::int64_t count) {
  const hn::ScalableTag<T> d;
  const auto apply = [=](auto step) HWY_ATTR {
    return for_each_vector(d, count, [=](std::int64_t index) HWY_ATTR {
      hn::StoreU(step(hn::LoadU(d, left + index), hn::LoadU(d, right + index)), d, out + index);
    });
  };
  using V = hn::Vec<decltype(d)>;
  // Highway multiplies only some widths.
  if (kind == Kind::product) return 0;
  if (kind == Kind::min) return apply([](V a, V b) HWY_ATTR { return hn::Min(a, b); });
  if (kind == Kind::max) return apply([](V a, V b) HWY_ATTR { return hn::Max(a, b); });
  return apply([](V a, V b) HWY_ATTR { return hn::Add(a, b); });
}

/// The sum, made odd if it is inexact, so that rounding it to 16 bits equals rounding once.
template <class D>
HWY_INLINE hn::Vec<D> add_to_odd(D d, hn::Vec<D> a, hn::Vec<D> b) {
  const hn::RebindToSigned<D> di;
  const auto sum = hn::Add(a, b);
  const auto b_kept = hn::Sub(sum, a);
  const auto lost = hn::Add(hn::Sub(a, hn::Sub(sum, b_kept)), hn::Sub(b, b_kept));
  const auto overshot = hn::BroadcastSignBit(hn::BitCast(di, hn::Xor(sum, lost)));
  const auto odd = hn::Or(hn::Add(hn::BitCast(di, sum), overshot), hn::Set(di, 1));
  return hn::IfThenElse(hn::Gt(hn::Abs(lost), hn::Zero(d)), hn::BitCast(d, odd), sum);
}

/// A bfloat16 has all of float32's range, so a product can leave that, and a sum can overflow it.
template <class D>
HWY_INLINE bool is_within_float32(D d, hn::Vec<D> value, hn::Vec<D> product, hn::Vec<D> partial) {
  const auto is_huge = hn::Gt(hn::Abs(product), hn::Set(d, 0x1p120F));
  const auto is_tiny =
      hn::And(hn::Lt(hn::Abs(product), hn::Set(d, 0x1p-120F)), hn::Ne(value, hn::Zero(d)));
  return hn::AllFalse(
      d, hn::Or(hn::Or(is_huge, is_tiny), hn::Gt(hn::Abs(partial), hn::Set(d, 0x1p120F))));
}

template <AnyFloat T>
std::int64_t scale_floats(T factor, T* out, const T* input, const T* partial, std::int64_t count) {
  const hn::ScalableTag<Wide<T>> d;
  const Wide<T> wide_factor = value_of(factor);
  return for_each_vector(d, count, [=](std::int64_t index) HWY_ATTR {
    const auto value = load(d, input + index);
    const auto product = hn::Mul(value, hn::Set(d, wide_factor));
    if (partial == nullptr) {
      store_rounded(d, product, out + index);
      return;
    }
    const auto addend = load(d, partial + index);
    if constexpr (Float8<T>) {
      store_rounded(d, product, out + index);
      store_rounded(d, hn::Add(load(d, out + index), addend), out + index);
    } else if constexpr (!Half<T>) {
      store_rounded(d, hn::MulAdd(value, hn::Set(d, wide_factor), addend), out + index);
    } else if (std::same_as<T, Float16> || is_within_float32(d, value, product, addend)) {
      store_rounded(d, add_to_odd(d, product, addend), out + index);
    } else {
      for (auto each = index; each < index + static_cast<std::int64_t>(hn::Lanes(d)); ++each)
        out[each] = nccl::multiply_add(input[each], factor, partial[each]);
    }
  });
}

std::int64_t merge_in_lanes(DType dtype, Kind kind, std::byte* out, const std::byte* left,
                            const std::byte* right, std::int64_t count) {
  return visit_dtype(dtype, [&]<class T>() -> std::int64_t {
    auto* const results = reinterpret_cast<T*>(out);
    const auto* const a = reinterpret_cast<const T*>(left);
    const auto* const b = reinterpret_cast<const T*>(right);
    if constexpr (AnyFloat<T>) return merge_floats(kind, results, a, b, count);
    if constexpr (std::integral<T>) return merge_integers(kind, results, a, b, count);
    return 0;
  });
}

std::int64_t scale_in_lanes(DType dtype, double factor, std::byte* out, const std::byte* input,
                            const std::byte* partial, std::int64_t count) {
  return visit_dtype(dtype, [&]<class T>() -> std::int64_t {
    if constexpr (AnyFloat<T>) {
      return scale_floats(nccl::scale_factor<T>(factor), reinterpret_cast<T*>(out),
                          reinterpret_cast<const T*>(input), reinterpret_cast<const T*>(partial),
                          count);
    }
    return 0;
  });
}
std::int64_t sum_in_doubles(float* out, const std::byte* const* inputs, std::size_t input_count,
                            std::int64_t first, std::int64_t count) {
  const hn::ScalableTag<double> d;
  const hn::Rebind<float, decltype(d)> df;
  return for_each_vector(d, count, [=](std::int64_t index) HWY_ATTR {
    auto sum = hn::Set(d, -0.0);
    for (std::size_t input = 0; input < input_count; ++input) {
      const auto* const values = reinterpret_cast<const float*>(inputs[input]) + first;
      sum = hn::Add(sum, hn::PromoteTo(d, hn::LoadU(df, values + index)));
    }
    hn::StoreU(canonical(df, hn::DemoteTo(df, sum)), df, out + index);
  });
}

#else

std::int64_t sum_in_doubles(float*, const std::byte* const*, std::size_t, std::int64_t,
                            std::int64_t) {
  return 0;
}
std::int64_t merge_in_lanes(DType, Kind, std::byte*, const std::byte*, const std::byte*,
                            std::int64_t) {
  return 0;
}

std::int64_t scale_in_lanes(DType, double, std::byte*, const std::byte*, const std::byte*,
                            std::int64_t) {
  return 0;
}
#endif

}  // namespace ranksim::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ranksim::detail::simd {

std::int64_t sum_as_doubles(float* out, const std::byte* const* inputs, std::size_t input_count,
                            std::int64_t first, std::int64_t count) {
  return RANKSIM_DISPATCH(sum_in_doubles)(out, inputs, input_count, first, count);
}

std::int64_t merge(DType dtype, ReduceOp::Kind kind, std::byte* out, const std::byte* left,
                   const std::byte* right, std::int64_t count) {
  return RANKSIM_DISPATCH(merge_in_lanes)(dtype, kind, out, left, right, count);
}

std::int64_t scale(DType dtype, double factor, std::byte* out, const std::byte* input,
                   const std::byte* partial, std::int64_t count) {
  return RANKSIM_DISPATCH(scale_in_lanes)(dtype, factor, out, input, partial, count);
}

}  // namespace ranksim::detail::simd
#endif
