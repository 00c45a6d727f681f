#include "harness/state/moment.hpp"

#include "core/numerics/magnitude.hpp"

namespace ranksim::harness {

double Moment::largest_input() const {
  const detail::Call& call = *event.as<detail::DataTaken>()->call;
  if (!scanned) scanned = detail::largest_magnitude(call.sources(), call.dtype);
  return *scanned;
}

}  // namespace ranksim::harness
