#include "harness/run/plan_tally.hpp"

#include <algorithm>

#include "core/model/plan_summary.hpp"

namespace ranksim::harness {

[[gnu::noinline]] void PlanTally::note(int rank, const detail::CallIssued& issued) {
  const detail::Call& call = *issued.call;
  const detail::PlanSummary* const plan = call.plan.get();
  if (plan != nullptr && call.type().reduces && !call.meta && plan->ranks > 1 && plan->channels > 0)
    unfinished_.insert({{rank, issued.number}, {call.kind, call.plan}});
}

[[gnu::noinline]] void PlanTally::note(int rank, const detail::CallFinished& finished) {
  const auto [first, end] = unfinished_.equal_range({rank, finished.number});
  for (auto each = first; each != end && finished.failure == nullptr; ++each)
    count(each->second.first, *each->second.second);
  unfinished_.erase(first, end);
}

void PlanTally::count(detail::CallKind kind, const detail::PlanSummary& plan) {
  auto use = std::ranges::find_if(uses, [&](const PlanUse& each) {
    return each.ranks == plan.ranks && each.call == detail::name_of(kind) &&
           each.algorithm == name_of(plan.scheme) && each.protocol == name_of(plan.protocol) &&
           each.is_logged == plan.is_logged;
  });
  if (use == uses.end()) {
    use = uses.insert(
        use, {std::string(detail::name_of(kind)), plan.ranks, std::string(name_of(plan.scheme)),
              std::string(name_of(plan.protocol)), plan.channels, plan.channels, plan.is_logged});
  }
  use->min_channels = std::min(use->min_channels, plan.channels);
  use->max_channels = std::max(use->max_channels, plan.channels);
  ++use->calls;
}

}  // namespace ranksim::harness
