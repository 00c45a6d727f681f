#include "harness/checks/check.hpp"

#include <algorithm>

#include "core/tensor/tensor_state.hpp"

namespace ranksim::harness {

bool may_overflow(const detail::Call& call) {
  return std::ranges::any_of(
      call.read, [](const Tensor& tensor) { return detail::Access::state(tensor)->may_overflow; });
}

}  // namespace ranksim::harness
