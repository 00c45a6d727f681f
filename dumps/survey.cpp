#include "dumps/survey.hpp"

#include <algorithm>

namespace ranksim::dumps {

bool Meeting::is_agreed() const {
  return std::ranges::all_of(arrivals, [&](const Arrival& arrival) {
    return arrival.call->operation->terms() == operation().terms();
  });
}

std::vector<int> Meeting::callers() const {
  std::vector<int> ranks;
  ranks.reserve(arrivals.size());
  for (const Arrival& arrival : arrivals) ranks.push_back(arrival.rank);
  return ranks;
}

std::vector<int> Meeting::unfinished() const {
  std::vector<int> ranks;
  for (const Arrival& arrival : arrivals) {
    if (!arrival.call->is_finished()) ranks.push_back(arrival.rank);
  }
  return ranks;
}

std::vector<std::vector<Arrival>> Meeting::sides() const {
  std::map<decltype(operation().terms()), std::size_t> places;
  std::vector<std::vector<Arrival>> split;
  for (const Arrival& arrival : arrivals) {
    const auto [place, is_new] = places.try_emplace(arrival.call->operation->terms(), split.size());
    if (is_new) split.emplace_back();
    split[place->second].push_back(arrival);
  }
  std::ranges::stable_sort(split, std::greater(), &std::vector<Arrival>::size);
  return split;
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
