#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace ranksim {

enum class DType {
  boolean,
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float8_e4m3,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
};

namespace detail {
/// In the enum's order. Scenarios and recordings use them, so a released name never changes.
inline constexpr std::array<std::string_view, 13> dtype_names{
    "bool",        "int8",        "uint8",   "int32",    "uint32",  "int64",  "uint64",
    "float8_e4m3", "float8_e5m2", "float16", "bfloat16", "float32", "float64"};
inline constexpr std::array<std::int8_t, 13> dtype_sizes{1, 1, 1, 4, 4, 8, 8, 1, 1, 2, 2, 4, 8};
}  // namespace detail

/// The size of one element, in bytes.
constexpr std::int64_t size_of(DType dtype) {
  return detail::dtype_sizes[static_cast<std::size_t>(dtype)];
}
std::string_view name_of(DType dtype);
constexpr bool is_floating_point(DType dtype) { return dtype >= DType::float8_e4m3; }

/// The dtype that holds the C++ type `T` unchanged.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::float64;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 1) {
    return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) == 4) {
    return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) == 8,
                  "T must be bool, float, double, or an integer of 8, 32 or 64 bits");
    return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
}

}  // namespace ranksim
