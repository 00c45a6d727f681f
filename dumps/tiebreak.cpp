#include "dumps/tiebreak.hpp"

#include <algorithm>

namespace ranksim::dumps {
namespace {

/// Two calls that were not made are alike too.
bool are_alike(const RecordedCall* one, const RecordedCall* other) {
  if (one == nullptr || other == nullptr) return one == other;
  return one->operation->terms() == other->operation->terms();
}

/// For each neighbour its call, or null if it has not made one. Empty unless they are all alike.
std::vector<const RecordedCall*> examples_for(const Job& job, const Meeting& meeting) {
  if (meeting.number <= 0) return {};
  const Group& group = *meeting.group;
  const RecordedCall* const before = call_numbered(group.leading_lane(), meeting.number - 1);
  std::vector<const RecordedCall*> examples;
  for (const Group& other : job.groups) {
    if (other.members.size() != group.members.size() || !group.lies_beside(other)) continue;
    const Lane& lane = other.leading_lane();
    const RecordedCall* const their_before = call_numbered(lane, meeting.number - 1);
    if (lane.empty() || !are_alike(before, their_before) ||
        (before != nullptr && before->stack != their_before->stack))
      continue;
    examples.push_back(call_numbered(lane, meeting.number));
    if (!are_alike(examples.front(), examples.back())) return {};
  }
  return examples;
}

}  // namespace

bool differs_from_neighbours(const Job& job, const Meeting& meeting) {
  const std::vector<const RecordedCall*> examples = examples_for(job, meeting);
  return !examples.empty() && examples.front() != nullptr &&
         !are_alike(examples.front(), meeting.arrivals.front().call);
}

std::vector<int> strays_from_neighbours(const Job& job, const Meeting& meeting) {
  const std::vector<const RecordedCall*> examples = examples_for(job, meeting);
  if (examples.empty()) return {};
  std::vector<int> strays;
  if (examples.front() != nullptr) strays = meeting.absent;
  for (const auto& [rank, call] : meeting.arrivals) {
    if (!are_alike(call, examples.front())) strays.push_back(rank);
  }
  std::ranges::sort(strays);
  if (strays.size() == meeting.arrivals.size() + meeting.absent.size()) strays.clear();
  return strays;
}

}  // namespace ranksim::dumps
