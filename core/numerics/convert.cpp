#include "core/numerics/convert.hpp"

#include <fmt/core.h>

#include <cstring>
#include <ranksim/tensor.hpp>
#include <utility>

#include "core/numerics/cast.hpp"
#include "core/numerics/simd/simd.hpp"

namespace ranksim::detail {
namespace {

template <std::integral T, class Number>
bool is_value_of(Number number) {
  if constexpr (std::floating_point<Number>) {
    using Range = std::numeric_limits<T>;
    return number == std::trunc(number) && number >= static_cast<double>(Range::min()) &&
           number < std::ldexp(1.0, Range::digits);
  } else {
    return std::in_range<T>(number);
  }
}

}  // namespace

void convert(const std::byte* source, DType from, std::byte* target, DType to, std::int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memmove(target, source, static_cast<std::size_t>(count * size_of(from)));
    return;
  }
  const std::int64_t done = simd::cast(source, from, target, to, count);
  visit_dtype(from, [&]<class From> {
    visit_dtype(to, [&]<class To> {
      const auto* const in = reinterpret_cast<const From*>(source);
      auto* const out = reinterpret_cast<To*>(target);
      for (std::int64_t index = done; index < count; ++index) out[index] = cast<To>(in[index]);
    });
  });
}

void convert_bytes(std::span<const std::byte> source, DType from, void* target, DType to) {
  convert(source.data(), from, static_cast<std::byte*>(target), to,
          std::ssize(source) / size_of(from));
}

bool can_hold(DType dtype, Scalar value) {
  return visit_dtype(dtype, [&]<class T> {
    if constexpr (std::integral<T>) {
      return std::visit([](auto number) { return is_value_of<T>(number); }, value.value);
    } else {
      return true;
    }
  });
}

ElementBytes to_element(Scalar value, DType dtype) {
  ElementBytes element;
  std::visit(
      [&]<class Number>(Number number) {
        visit_dtype(dtype, [&]<class T> {
          if constexpr (std::same_as<Number, T>) {
            std::memcpy(element.bytes.data(), &number, sizeof number);
          } else {
            const T stored = cast<T>(number);
            std::memcpy(element.bytes.data(), &stored, sizeof stored);
          }
        });
      },
      value.value);
  return element;
}

Scalar to_scalar(const std::byte* element, DType dtype) {
  return visit_dtype(dtype, [&]<class T> {
    T stored{};
    std::memcpy(&stored, element, sizeof stored);
    return Scalar(value_of(stored));
  });
}

double to_double(Scalar value) {
  return std::visit([](auto number) { return static_cast<double>(number); }, value.value);
}

std::string format_scalar(Scalar value) {
  const double number = to_double(value);
  if (std::isnan(number)) return "nan";
  // A float32's shortest spelling: 0.1 rather than 0.10000000149011612.
  const auto narrow = static_cast<float>(number);
  if (std::holds_alternative<double>(value.value) && static_cast<double>(narrow) == number &&
      number != std::trunc(number)) {
    return fmt::format("{}", narrow);
  }
  return std::visit([](auto exact) { return fmt::format("{}", exact); }, value.value);
}

}  // namespace ranksim::detail
