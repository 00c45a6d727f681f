#include <algorithm>

#include "core/model/faults.hpp"
#include "harness/search/smaller.hpp"

namespace ranksim::harness {
namespace {

using StartKind = Fault::Start::Kind;
using Terms = Fault::Terms;

/// A fault is tried at each of a rank's first calls, since only some are on the finding's line.
constexpr std::int64_t calls_tried = 24;

bool is_by_call(const std::optional<Fault::Start>& start) {
  return start && (start->kind == StartKind::before_call || start->kind == StartKind::during_call);
}

/// Times with fewer digits, the roundest first. The later ones matter too: a fault that strikes
/// just as a rank gets somewhere depends on the seed, and one that strikes well after does not.
std::vector<std::int64_t> rounder_times(std::int64_t time) {
  constexpr std::int64_t millisecond = 1'000'000;
  constexpr std::int64_t unit_max = 100'000'000'000'000'000;
  std::int64_t unit = 1;
  while (unit <= time / 10) unit *= 10;
  std::vector<std::int64_t> times;
  for (std::int64_t power = millisecond; power < time && power <= unit_max; power *= 10)
    times.push_back(power);
  if (time == unit || unit > unit_max / 100) return times;
  times.insert(times.end(), {10 * unit, 100 * unit});
  for (; time % unit != 0; unit /= 10)
    times.insert(times.end(), {time / unit * unit, ((time / unit) + 1) * unit});
  return times;
}

/// A call is plainer than a time, and means the same in a smaller world.
std::vector<Fault::Start> plainer_starts(Fault::Start start) {
  std::vector<Fault::Start> starts;
  const bool has_call = is_by_call(start);
  for (std::int64_t call = 1; call <= calls_tried && (!has_call || call < start.value); ++call) {
    starts.push_back({has_call ? start.kind : StartKind::before_call, call});
    if (!has_call) starts.push_back({StartKind::during_call, call});
  }
  if (start.kind == StartKind::at) {
    for (const std::int64_t time : rounder_times(start.value))
      starts.push_back({StartKind::at, time});
  } else {
    for (std::int64_t step = start.value / 2; step > 0; step /= 2)
      starts.push_back({start.kind, start.value - step});
  }
  return starts;
}

}  // namespace

std::vector<Fault> simpler_faults(const Fault& fault, const Options& options) {
  const Terms& terms = fault.terms();
  std::vector<Fault> simpler;
  const auto add = [&](auto change) {
    Terms changed = terms;
    change(changed);
    simpler.push_back(Fault::from_terms(std::move(changed)));
  };
  const detail::FaultType& type = detail::type_of(fault);
  if (type.holds_ranks() && terms.kind != Fault::Kind::hang) {
    const std::vector<int> ranks = detail::ranks_hit_by(fault, options);
    for (const int rank : std::span(ranks).first(std::min<std::size_t>(ranks.size(), 8))) {
      add([&](Terms& to) {
        to.kind = Fault::Kind::hang;
        to.host = 0;
        to.ranks = {rank};
      });
    }
  }
  if (type.takes(detail::FaultKey::ranks) && terms.ranks.size() > 1) {
    const auto middle = terms.ranks.begin() + (std::ssize(terms.ranks) / 2);
    add([&](Terms& to) { to.ranks = {terms.ranks.front()}; });
    add([&](Terms& to) { to.ranks.assign(terms.ranks.begin(), middle); });
    add([&](Terms& to) { to.ranks.assign(middle, terms.ranks.end()); });
  }
  if (terms.one_way) add([](Terms& to) { to.one_way = false; });
  if (terms.duration) add([](Terms& to) { to.duration.reset(); });
  if (terms.start) {
    if (!is_by_call(terms.start)) add([](Terms& to) { to.start.reset(); });
    for (const Fault::Start start : plainer_starts(*terms.start))
      add([&](Terms& to) { to.start = start; });
  }
  return simpler;
}

std::optional<std::vector<Fault>> renumbered(const std::vector<Fault>& faults, const RankMap& map,
                                             int ranks_per_host) {
  std::vector<Fault> result;
  for (const Fault& fault : faults) {
    Terms terms = fault.terms();
    if (detail::type_of(fault).takes(detail::FaultKey::host)) {
      const Options world{.ranks = static_cast<int>(map.to.size()),
                          .cluster = {.ranks_per_host = ranks_per_host}};
      const std::vector<int> ranks = map(detail::ranks_hit_by(fault, world));
      if (ranks.empty()) return std::nullopt;
      terms.host = ranks.back() / ranks_per_host;
    } else if (detail::type_of(fault).takes(detail::FaultKey::ranks)) {
      terms.ranks = map(terms.ranks);
    } else {
      for (int& rank : terms.ranks) rank = map(rank);
      if (std::ranges::count(terms.ranks, RankMap::gone) > 0) return std::nullopt;
    }
    result.push_back(Fault::from_terms(std::move(terms)));
  }
  return result;
}

std::vector<Fault> with_calls_shifted(const Case& larger, const Draft& edited) {
  std::vector<Fault> shifted;
  for (const Fault& fault : larger.faults) {
    Terms terms = fault.terms();
    if (is_by_call(terms.start)) {
      const int rank = terms.ranks.empty() ? 0 : terms.ranks.front();
      const std::int64_t gone =
          larger.draft->calls_of(rank, larger.ranks) - edited.calls_of(rank, larger.ranks);
      if (gone > 0 && terms.start->value > gone) terms.start->value -= gone;
    }
    shifted.push_back(Fault::from_terms(std::move(terms)));
  }
  return shifted;
}

}  // namespace ranksim::harness
