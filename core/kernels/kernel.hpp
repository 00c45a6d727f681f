#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranksim/dtype.hpp>

#include "core/kernels/formulas.hpp"

namespace ranksim::detail {

/// The lengths of three axes, or a place along them. Any tensor is a box: what comes before an
/// axis, that axis, and what comes after it.
using Box = std::array<std::int64_t, 3>;

constexpr std::int64_t volume(const Box& box) { return box[0] * box[1] * box[2]; }

/// The box of the sums along an axis.
constexpr Box collapsed(Box box, std::size_t axis) {
  box[axis] = 1;
  return box;
}

/// Contiguous floats of 16 bits or more, in device memory. Along an axis of length 1 they repeat to
/// fill the kernel's box, as NumPy broadcasts.
struct Operand {
  constexpr std::int64_t stride(std::size_t axis) const {
    if (box[axis] == 1) return 0;
    return axis == 2 ? 1 : box[2] * (axis == 1 ? 1 : box[1]);
  }
  constexpr std::int64_t index(const Box& place) const {
    return (place[0] * stride(0)) + (place[1] * stride(1)) + (place[2] * stride(2));
  }
  constexpr Operand as(const Box& other) const { return {data, dtype, other}; }

  std::byte* data;
  DType dtype;
  Box box;
};

/// A formula at every place of a box. It computes in float64, and each output is rounded once. An
/// output may be exactly one of the inputs. It is for passing to a Device, and not for keeping.
struct Kernel {
  static constexpr std::size_t inputs_max = 7;
  static constexpr std::size_t outputs_max = 2;

  formula::Any formula;
  Box box;
  std::initializer_list<Operand> inputs;
  std::initializer_list<Operand> outputs;
};

// The host device's `evaluate` and `sum`.
void evaluate_on_host(const Kernel& kernel);
void sum_on_host(const Kernel& kernel, std::size_t axis);

}  // namespace ranksim::detail
