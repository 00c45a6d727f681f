
#include <algorithm>
#include <map>

#include "harness/pictures/event_index.hpp"
#include "harness/pictures/timeline.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::harness {
namespace {

bool is_own_act(const Cause& cause, const std::vector<Span>& spans) {
  const auto fails_there = [&](const Span& span) {
    return span.last_event == cause.finding->event && span.ending == Span::Ending::failed;
  };
  return is_among(cause.place.rank, cause.finding->culprits) &&
         std::ranges::none_of(spans, fails_there);
}

Duration onset_of(const Cause& cause, const std::vector<Span>& spans) {
  const Duration noticed = cause.place.time;
  std::map<int, const Span*> latest;
  for (const Span& span : spans) {
    const bool is_open =
        span.end > noticed || (span.end == noticed && span.ending != Span::Ending::finished);
    const bool was_lost_until_then = span.kind == Span::Kind::lost && span.end == noticed;
    if (span.begin > noticed || span.is_instant() || span.kind == Span::Kind::scope ||
        (!is_open && !was_lost_until_then) || !is_among(span.rank, cause.finding->culprits))
      continue;
    const Span*& known = latest[span.rank];
    if (known == nullptr || span.begin > known->begin) known = &span;
  }
  Duration onset = noticed;
  for (const auto& [rank, span] : latest) onset = std::min(onset, span->begin);
  return onset;
}

}  // namespace

std::vector<Cause> find_causes(const Report& report, const std::vector<Span>& spans,
                               const EventIndex& events) {
  const auto place_of = [&](std::uint64_t number) {
    const EventPlace place = events.find(number);
    if (place.is_exact || number == 0) return place;
    for (const Span& span : spans) {
      if (span.last_event == number) return EventPlace{span.end, span.rank, true};
      if (span.first_event == number && span.kind != Span::Kind::held)
        return EventPlace{span.begin - span.queued, span.rank, true};
    }
    return place;
  };
  std::vector<Cause> causes;
  causes.reserve(report.findings.size() + report.restarts.size());
  for (const Finding& finding : report.findings)
    causes.push_back({&finding, false, place_of(finding.event)});
  for (const Finding& finding : report.restarts)
    causes.push_back({&finding, true, place_of(finding.event)});
  for (Cause& cause : causes) {
    cause.is_own_act = is_own_act(cause, spans);
    cause.onset = cause.is_own_act ? cause.place.time : onset_of(cause, spans);
  }
  // What brought the job down matters more than a warning.
  std::ranges::stable_sort(causes, {}, [](const Cause& cause) { return cause.finding->severity; });
  return causes;
}

}  // namespace ranksim::harness
