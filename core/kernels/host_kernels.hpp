#pragma once

#include "core/kernels/kernel.hpp"

// The host device's `evaluate` and `sum`.
namespace ranksim::detail {

void evaluate_on_host(const Kernel& kernel);
void sum_on_host(const Kernel& kernel, std::size_t axis);

}  // namespace ranksim::detail
