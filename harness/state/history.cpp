#include "harness/state/history.hpp"

#include <algorithm>

namespace ranksim::harness {

bool History::has_mark_in(std::uint64_t begin, std::uint64_t end) const {
  const auto mark = marks_.lower_bound(begin);
  return mark != marks_.end() && *mark < end;
}

void History::save_if_marked(int rank, std::uint64_t moment, const JobState& job) {
  by_rank_.resize(static_cast<std::size_t>(job.size()));
  Versions& versions = by_rank_[static_cast<std::size_t>(rank)];
  if (*marks_.rbegin() < versions.saved_until) return;

  if (versions.saved.size() >= versions.prune_size) {
    std::erase_if(versions.saved, [this](const Version& version) {
      return !has_mark_in(version.begin, version.end);
    });
    versions.prune_size = 2 * (versions.saved.size() + 1);
  }
  versions.saved.push_back({versions.saved_until, moment + 1, job.rank(rank)});
  versions.saved_until = moment + 1;
}

JobState History::rewind(const JobState& job, std::uint64_t marked_moment) const {
  JobState past = job;
  for (std::size_t rank = 0; rank < by_rank_.size(); ++rank) {
    const std::vector<Version>& saved = by_rank_[rank].saved;
    const auto version = std::ranges::upper_bound(saved, marked_moment, {}, &Version::end);
    if (version != saved.end()) past.restore(static_cast<int>(rank), version->record);
  }
  return past;
}

}  // namespace ranksim::harness
