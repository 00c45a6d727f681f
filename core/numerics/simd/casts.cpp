#include "core/numerics/simd/dispatch.hpp"
#include "core/numerics/simd/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numerics/simd/casts.cpp"
#include <hwy/foreach_target.h>

#include "core/numerics/simd/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ranksim::detail::simd::HWY_NAMESPACE {

#if RANKSIM_HAS_LANES
/// Through float32, as in PyTorch.
template <AnyFloat From, AnyFloat To>
std::int64_t cast_floats(const From* source, To* target, std::int64_t count) {
  constexpr bool has_doubles = sizeof(From) == 8 || sizeof(To) == 8;
  const hn::Rebind<float, hn::ScalableTag<std::conditional_t<has_doubles, double, float>>> d;
  using Doubles = hn::ScalableTag<double>;
  const auto step = [=](std::int64_t index) HWY_ATTR {
    auto value = hn::Zero(d);
    if constexpr (std::same_as<From, double>) {
      value = hn::DemoteTo(d, hn::LoadU(Doubles(), source + index));
    } else {
      value = load(d, source + index);
    }
    if constexpr (Narrow<To>) {
      store_narrow(d, value, target + index);
    } else {
      const auto quiet_nan =
          hn::CopySign(hn::Set(d, std::numeric_limits<float>::quiet_NaN()), value);
      value = hn::IfThenElse(hn::Eq(value, value), value, quiet_nan);
      if constexpr (std::same_as<To, double>) {
        hn::StoreU(hn::PromoteTo(Doubles(), value), Doubles(), target + index);
      } else {
        hn::StoreU(value, d, target + index);
      }
    }
  };
  return for_each_vector(d, count, step);
}

std::int64_t cast_in_lanes(const std::byte* source, DType from, std::byte* target, DType to,
                           std::int64_t count) {
  return visit_dtype(from, [&]<class From> {
    return visit_dtype(to, [&]<class To>() -> std::int64_t {
      if constexpr (AnyFloat<From> && AnyFloat<To> && (Narrow<From> || Narrow<To>) &&
                    !std::same_as<From, To>)
        return cast_floats(reinterpret_cast<const From*>(source), reinterpret_cast<To*>(target),
                           count);
      return 0;
    });
  });
}
#else
std::int64_t cast_in_lanes(const std::byte*, DType, std::byte*, DType, std::int64_t) { return 0; }
#endif

}  // namespace ranksim::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ranksim::detail::simd {

std::int64_t cast(const std::byte* source, DType from, std::byte* target, DType to,
                  std::int64_t count) {
  return RANKSIM_DISPATCH(cast_in_lanes)(source, from, target, to, count);
}

}  // namespace ranksim::detail::simd
#endif
