#pragma once

#include "core/numerics/arithmetic.hpp"
#include "core/numerics/cast.hpp"
#include "core/platform/device.hpp"

namespace ranksim::detail {

/// PyTorch computes narrow floats in float32, scalar operands included.
template <class T>
using Computed = std::conditional_t<Narrow<T>, float, T>;

template <class T>
Computed<T> computed_from(Scalar operand) {
  return std::visit([](auto number) { return cast<Computed<T>>(number); }, operand.value);
}

/// One element of `Device::apply`.
template <class T>
RANKSIM_PORTABLE T applied(Elementwise op, T element, Computed<T> operand) {
  const auto own = cast<Computed<T>>(element);
  return cast<T>(op == Elementwise::add ? nccl::add(own, operand) : nccl::multiply(own, operand));
}

}  // namespace ranksim::detail
