#include "dumps/survey.hpp"

#include <algorithm>

#include "harness/state/rank_sets.hpp"

namespace ranksim::dumps {

bool Meeting::is_agreed() const {
  return std::ranges::all_of(arrivals, [&](const Arrival& arrival) {
    return arrival.call->operation->terms() == operation().terms();
  });
}

std::vector<int> Meeting::callers() const { return harness::ranks_of(arrivals); }

std::vector<int> Meeting::unfinished() const {
  std::vector<int> ranks;
  for (const Arrival& arrival : arrivals) {
    if (!arrival.call->is_finished()) ranks.push_back(arrival.rank);
  }
  return ranks;
}

std::ptrdiff_t Meeting::count(Progress progress) const {
  return std::ranges::count(arrivals, progress, [](Arrival each) { return each.call->progress; });
}

std::int64_t Meeting::time_ns() const {
  return std::ranges::min(arrivals, {}, [](const Arrival& each) { return each.call->time_ns; })
      .call->time_ns;
}

Survey Survey::of(const Job& job) {
  Survey survey;
  for (const Group& group : job.groups) survey_collectives(job, group, survey);
  survey_transfers(job, survey);
  // With nothing stuck, wrong numbers are what there is to find.
  if (survey.open.empty()) survey.open.swap(survey.old_disputes);
  return survey;
}

}  // namespace ranksim::dumps
