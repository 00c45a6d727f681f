// Floats of any dtype in lanes of float32 or float64. Highway has this included once for each
// instruction set, so it has no guard.

#include <hwy/highway.h>

#include "core/numerics/element.hpp"

// An emulated multiply-add would round twice.
#undef RANKSIM_HAS_LANES
#define RANKSIM_HAS_LANES (HWY_NATIVE_FMA && HWY_HAVE_FLOAT16 && HWY_HAVE_FLOAT64)

#if RANKSIM_HAS_LANES
HWY_BEFORE_NAMESPACE();
namespace ranksim::detail::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// What a `T` is computed in.
template <class T>
using Wide = decltype(value_of(T{}));

/// Calls `step(index)` for each whole vector, and returns the elements that those hold.
template <class D, class Step>
HWY_INLINE std::int64_t for_each_vector(D d, std::int64_t count, Step step) {
  const auto lanes = static_cast<std::int64_t>(hn::Lanes(d));
  std::int64_t index = 0;
  for (; index + lanes <= count; index += lanes) step(index);
  return index;
}

/// Any NaN becomes CUDA's canonical one.
template <class D>
HWY_INLINE hn::Vec<D> canonical(D d, hn::Vec<D> value) {
  const hn::RebindToSigned<D> di;
  const auto nan = hn::BitCast(d, hn::Set(di, hwy::LimitsMax<hn::TFromD<decltype(di)>>()));
  return hn::IfThenElse(hn::Eq(value, value), value, nan);
}

template <class D>
HWY_INLINE hn::Vec<D> through_float16(D d, hn::Vec<D> value) {
  return hn::PromoteTo(d, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value));
}

/// The layout of an 8-bit float, in terms of a float32's bits.
template <Float8 T>
struct Fields {
  static constexpr int shift = 23 - std::countr_zero(T::infinity_code);
  static constexpr std::int32_t rebias = (127 - T::bias) << 23;
  static constexpr std::int32_t smallest_normal = rebias + (1 << 23);
  /// The float32 whose last place is worth the smallest subnormal.
  static constexpr std::int32_t subnormal_base = smallest_normal + (shift << 23);
  static constexpr auto nan = static_cast<std::int32_t>(T::nan_code);
  static constexpr auto infinity = static_cast<std::int32_t>(T::infinity_code);
  static constexpr auto largest = static_cast<std::int32_t>(T::largest_code);
  static constexpr bool has_infinity = largest < infinity;
};

template <Float8 T, class D>
HWY_INLINE hn::Vec<D> widen_float8(D d, hn::Vec<hn::RebindToSigned<D>> bits) {
  using F = Fields<T>;
  const hn::RebindToSigned<D> di;
  const auto code = hn::And(bits, hn::Set(di, F::nan));
  const auto normal = hn::Add(hn::ShiftLeft<F::shift>(code), hn::Set(di, F::rebias));
  const auto base = hn::Set(di, F::subnormal_base);
  const auto subnormal = hn::Sub(hn::BitCast(d, hn::Add(base, code)), hn::BitCast(d, base));
  auto wide = hn::IfThenElse(hn::Lt(normal, hn::Set(di, F::smallest_normal)),
                             hn::BitCast(di, subnormal), normal);
  wide = hn::IfThenElse(hn::Gt(code, hn::Set(di, F::largest)), hn::Set(di, 0x7FC0'0000), wide);
  if constexpr (F::has_infinity)
    wide = hn::IfThenElse(hn::Eq(code, hn::Set(di, F::infinity)), hn::Set(di, 0x7F80'0000), wide);
  return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<24>(hn::Xor(bits, code))));
}

/// Drops the last bits of a magnitude, to nearest with ties to even.
template <int Dropped, class DI>
HWY_INLINE hn::Vec<DI> round_off(DI di, hn::Vec<DI> bits) {
  const auto odd = hn::And(hn::ShiftRight<Dropped>(bits), hn::Set(di, 1));
  return hn::ShiftRight<Dropped>(
      hn::Add(hn::Add(bits, odd), hn::Set(di, (1 << (Dropped - 1)) - 1)));
}

template <Float8 T, class D>
HWY_INLINE auto round_to_float8(D d, hn::Vec<D> value, OnOverflow overflow) {
  using F = Fields<T>;
  const hn::RebindToSigned<D> di;
  const auto magnitude = hn::BitCast(di, hn::Abs(value));
  const auto base = hn::Set(di, F::subnormal_base);
  const auto subnormal =
      hn::Sub(hn::BitCast(di, hn::Add(hn::Abs(value), hn::BitCast(d, base))), base);
  const auto normal = round_off<F::shift>(di, hn::Sub(magnitude, hn::Set(di, F::rebias)));
  const bool saturates = !F::has_infinity || overflow == OnOverflow::saturate;
  const auto code =
      hn::Min(hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, F::smallest_normal)), subnormal, normal),
              hn::Set(di, saturates ? F::largest : F::infinity));
  const auto sign = hn::And(hn::ShiftRight<24>(hn::BitCast(di, value)), hn::Set(di, 0x80));
  return hn::IfThenElse(hn::RebindMask(di, hn::Eq(value, value)), hn::Or(code, sign),
                        hn::Set(di, F::nan));
}

/// Exact, but for the payload of a NaN.
template <class T, class D>
HWY_INLINE hn::Vec<D> load(D d, const T* elements) {
  const hn::RebindToSigned<D> di;
  if constexpr (std::same_as<T, Float16>) {
    const auto* const halves = reinterpret_cast<const hwy::float16_t*>(elements);
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(), halves));
  } else if constexpr (Narrow<T>) {
    const auto bits =
        hn::PromoteTo(di, hn::LoadU(hn::Rebind<typename T::Bits, D>(), &elements->bits));
    if constexpr (Float8<T>) {
      return widen_float8<T>(d, bits);
    } else {
      return hn::BitCast(d, hn::ShiftLeft<16>(bits));
    }
  } else {
    return hn::LoadU(d, elements);
  }
}

/// Rounds once, as `T::round` does.
template <Narrow T, class D>
HWY_INLINE void store_narrow(D d, hn::Vec<D> value, T* elements,
                             OnOverflow overflow = OnOverflow::infinity) {
  const hn::Rebind<typename T::Bits, D> dn;
  if constexpr (std::same_as<T, Float16>) {
    const hn::Rebind<hwy::float16_t, D> dh;
    hn::StoreU(hn::DemoteTo(dh, canonical(d, value)), dh,
               reinterpret_cast<hwy::float16_t*>(elements));
  } else if constexpr (Float8<T>) {
    hn::StoreU(hn::DemoteTo(dn, round_to_float8<T>(d, value, overflow)), dn, &elements->bits);
  } else {
    const hn::RebindToUnsigned<D> du;
    const auto code =
        hn::IfThenElse(hn::RebindMask(du, hn::Eq(value, value)),
                       round_off<16>(du, hn::BitCast(du, value)), hn::Set(du, T::nan_code));
    hn::StoreU(hn::DemoteTo(dn, hn::BitCast(hn::RebindToSigned<D>(), code)), dn, &elements->bits);
  }
}

}  // namespace ranksim::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
