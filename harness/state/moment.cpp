#include "harness/state/moment.hpp"

#include "core/numerics/magnitude.hpp"

namespace ranksim::harness {

const detail::CallIssued* Moment::live_call() const {
  const auto* issued = event.as<detail::CallIssued>();
  if (issued != nullptr && !is_live)
    is_live = !job.membership(event.rank, issued->group)->has_failed;
  return issued != nullptr && *is_live ? issued : nullptr;
}

double Moment::largest_input() const {
  const detail::Call& call = *event.as<detail::DataTaken>()->call;
  if (!scanned) scanned = detail::largest_magnitude(call.sources(), call.dtype);
  return *scanned;
}

}  // namespace ranksim::harness
