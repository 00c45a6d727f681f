#pragma once

#include <concepts>
#include <cstdint>
#include <ranksim/dtype.hpp>
#include <type_traits>

#include "core/numerics/narrow_float.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {

/// A bool as a tensor holds it. Borrowed memory may hold any byte, which a C++ bool must not.
struct Boolean {
  std::uint8_t byte;
};

template <class T>
concept Half = std::same_as<T, Float16> || std::same_as<T, BFloat16>;
template <class T>
concept Float8 = std::same_as<T, Float8E4M3> || std::same_as<T, Float8E5M2>;
template <class T>
concept Narrow = Half<T> || Float8<T>;
template <class T>
concept AnyFloat = Narrow<T> || std::floating_point<T>;

/// The element's exact value, as a type that C++ can compute with.
template <class T>
RANKSIM_PORTABLE auto value_of(T element) {
  if constexpr (Narrow<T>) {
    return element.widen();
  } else if constexpr (std::same_as<T, Boolean>) {
    return static_cast<std::uint8_t>(element.byte != 0);
  } else {
    return element;
  }
}

/// Calls `visitor.operator()<T>()` with the element type of `dtype`.
template <class Visitor>
RANKSIM_PORTABLE decltype(auto) visit_dtype(DType dtype, Visitor visitor) {
  switch (dtype) {
    case DType::boolean: return visitor.template operator()<Boolean>();
    case DType::int8: return visitor.template operator()<std::int8_t>();
    case DType::uint8: return visitor.template operator()<std::uint8_t>();
    case DType::int32: return visitor.template operator()<std::int32_t>();
    case DType::uint32: return visitor.template operator()<std::uint32_t>();
    case DType::int64: return visitor.template operator()<std::int64_t>();
    case DType::uint64: return visitor.template operator()<std::uint64_t>();
    case DType::float8_e4m3: return visitor.template operator()<Float8E4M3>();
    case DType::float8_e5m2: return visitor.template operator()<Float8E5M2>();
    case DType::float16: return visitor.template operator()<Float16>();
    case DType::bfloat16: return visitor.template operator()<BFloat16>();
    case DType::float32: return visitor.template operator()<float>();
    case DType::float64: return visitor.template operator()<double>();
  }
#ifdef __CUDA_ARCH__
  __builtin_unreachable();
#else
  broken_invariant("a DType outside the enum");
#endif
}

}  // namespace ranksim::detail
