#include "harness/state/moment.hpp"

#include <algorithm>

#include "core/numerics/magnitude.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::harness {

double Moment::largest_input() const {
  const detail::Call& call = *event.as<detail::DataTaken>()->call;
  if (!scanned) scanned = detail::largest_magnitude(call.sources(), call.dtype);
  return *scanned;
}

bool Moment::may_overflow() const {
  return std::ranges::any_of(event.as<detail::DataTaken>()->call->read, [](const Tensor& tensor) {
    return detail::Access::state(tensor)->may_overflow;
  });
}

}  // namespace ranksim::harness
