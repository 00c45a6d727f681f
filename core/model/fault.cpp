#include <algorithm>
#include <ranksim/fault.hpp>

#include "core/model/faults.hpp"
#include "core/support/reject.hpp"

namespace ranksim {

static_assert(std::ranges::all_of(detail::fault_types, [](const detail::FaultType& type) {
  return &detail::type_of(type.kind) == &type;
}));

Fault::Fault(Site site, Terms terms) : terms_(std::move(terms)) {
  if (detail::type_of(kind()).takes(detail::FaultKey::ranks)) std::ranges::sort(terms_.ranks);
  terms_.file = site.file;
  terms_.line = site.line;
}

Fault Fault::from_terms(Terms terms) {
  const std::string file = std::move(terms.file);
  const Site site{file.c_str(), terms.line};
  return {site, std::move(terms)};
}

Fault Fault::starting(Start start) const {
  if (terms_.start) detail::reject({}, "{}: expected one start, got a second", to_string());
  Fault fault = *this;
  fault.terms_.start = start;
  return fault;
}

Fault Fault::at(Duration time) const { return starting({Start::Kind::at, time.count()}); }

Fault Fault::before_call(std::int64_t call) const {
  return starting({Start::Kind::before_call, call});
}

Fault Fault::during_call(std::int64_t call) const {
  return starting({Start::Kind::during_call, call});
}

Fault Fault::at_event(std::int64_t events) const {
  return starting({Start::Kind::at_event, events});
}

Fault Fault::lasting(Duration duration) const {
  Fault fault = *this;
  fault.terms_.duration = duration;
  return fault;
}

}  // namespace ranksim
