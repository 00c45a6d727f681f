#include <algorithm>
#include <ranksim/fault.hpp>

#include "core/support/reject.hpp"

namespace ranksim {

Fault::Fault(Site site, Terms terms) : terms_(std::move(terms)) {
  terms_.file = site.file;
  terms_.line = site.line;
}

Fault Fault::crash(int rank, Site site) { return {site, {Kind::crash, {rank}}}; }

Fault Fault::hang(int rank, Site site) { return {site, {Kind::hang, {rank}}}; }

Fault Fault::host_down(int host, Site site) {
  return {site, {.kind = Kind::host_down, .host = host}};
}

Fault Fault::slow(int rank, double factor, Site site) {
  return {site, {.kind = Kind::slow, .ranks = {rank}, .factor = factor}};
}

Fault Fault::partition(std::vector<int> ranks, bool one_way, Site site) {
  std::ranges::sort(ranks);
  return {site, {.kind = Kind::partition, .ranks = std::move(ranks), .one_way = one_way}};
}

Fault Fault::reset(int rank, int other, Site site) { return {site, {Kind::reset, {rank, other}}}; }

Fault Fault::link(int rank, int other, LinkFault change, Site site) {
  return {site, {.kind = Kind::link, .ranks = {rank, other}, .link = change}};
}

Fault Fault::corrupt(int from, int to, Site site) { return {site, {Kind::corrupt, {from, to}}}; }

Fault Fault::nan(int rank, Site site) { return {site, {Kind::nan, {rank}}}; }

Fault Fault::store_down(Site site) { return {site, {Kind::store_down}}; }

Fault Fault::random(int count, std::vector<Kind> kinds, Site site) {
  return {site, {.kind = Kind::random, .count = count, .kinds = std::move(kinds)}};
}

Fault Fault::from_terms(Terms terms) {
  if (terms.kind == Kind::partition) std::ranges::sort(terms.ranks);
  Fault fault = store_down();
  fault.terms_ = std::move(terms);
  return fault;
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
