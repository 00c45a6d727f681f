
#include <map>

#include "harness/pictures/timeline.hpp"

namespace ranksim::harness {

std::vector<Flow> find_flows(const std::vector<Span>& spans) {
  std::map<Meeting, std::size_t> sources;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    const Span& span = spans[index];
    for (const Meeting& meeting : span.meetings) {
      if (meeting.second.from != detail::no_rank && meeting.second.from != span.rank) continue;
      std::size_t& source = sources.try_emplace(meeting, index).first->second;
      if (span.begin > spans[source].begin) source = index;
    }
  }
  std::vector<Flow> flows;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    const Span& span = spans[index];
    if (span.ending != Span::Ending::finished) continue;
    for (const Meeting& meeting : span.meetings) {
      const auto source = sources.find(meeting);
      if (source == sources.end() || source->second == index) continue;
      // The root of a broadcast may be done before the last rank has come.
      if (spans[source->second].begin < span.end) flows.push_back({source->second, index});
    }
  }
  return flows;
}

}  // namespace ranksim::harness
