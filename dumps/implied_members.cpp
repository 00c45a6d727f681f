
#include <algorithm>

#include "dumps/job.hpp"

namespace ranksim::dumps {
namespace {

/// Gloo marks a failed call as finished, so a rank whose last call was all alone may be stuck too.
bool may_lack_a_member(const Group& group, const Job& job) {
  const Lane& lane = group.leading_lane();
  if (!group.is_inferred || lane.empty()) return false;
  if (group.members.size() == 1 && lane.back().call == &job.dump_of(group.members[0])->calls.back())
    return true;
  return std::ranges::all_of(group.lanes, [&](const Lane& each) {
    return !each.empty() && each.back().number == lane.back().number &&
           !each.back().call->is_finished();
  });
}

/// Going by one of the last two calls that both have made, since the last may be the odd one.
bool do_the_same(const Lane& first, const Lane& second) {
  if (second.empty()) return false;
  const auto agree_on = [&](std::int64_t number) {
    const RecordedCall* const one = call_numbered(first, number);
    const RecordedCall* const other = call_numbered(second, number);
    return one != nullptr && other != nullptr && one->stack == other->stack &&
           one->operation->terms() == other->operation->terms();
  };
  const std::int64_t last = std::min(first.back().number, second.back().number);
  return agree_on(last) || (last > 1 && agree_on(last - 1));
}

std::vector<int> implied_members_of(const Group& group, const Job& job) {
  const Lane& lane = group.leading_lane();
  std::size_t size = 0;
  std::vector<bool> is_placed(static_cast<std::size_t>(job.ranks));
  for (const Group& other : job.groups) {
    const bool is_alike =
        other.is_inferred && group.lies_beside(other) && do_the_same(lane, other.leading_lane());
    if (&other != &group && !is_alike) continue;
    size = std::max(size, other.members.size());
    for (const int member : other.members) is_placed[static_cast<std::size_t>(member)] = true;
  }
  if (const int gathered = lane.back().call->operation->group_size; gathered > 0)
    size = static_cast<std::size_t>(gathered);

  // A rank that has a dump would name the group, if any call had gone through.
  const bool is_untried =
      lane.front().number == 1 && (lane.size() == 1 || !lane.front().call->is_finished());
  std::vector<int> left_over;
  for (int rank = 0; rank < job.ranks; ++rank) {
    if (!is_placed[static_cast<std::size_t>(rank)] && (is_untried || job.dump_of(rank) == nullptr))
      left_over.push_back(rank);
  }
  if (group.members.size() + left_over.size() != size) left_over.clear();
  return left_over;
}

}  // namespace

void add_implied_members(Job& job) {
  for (Group& group : job.groups) {
    if (may_lack_a_member(group, job)) group.implied = implied_members_of(group, job);
  }
  for (Group& group : job.groups) {
    for (const int rank : group.implied) {
      const auto place = std::ranges::lower_bound(group.members, rank);
      group.lanes.emplace(group.lanes.begin() + (place - group.members.begin()));
      group.members.insert(place, rank);
    }
  }
}

}  // namespace ranksim::dumps
