#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// Lets a check look back at the job's state as it was at moments that it has marked.
///
/// Any failure may turn out to be the first cause, but most are caught, and copying the job's state
/// at each would cost O(ranks²). So a mark copies nothing, and a rank's record is saved only when
/// it is about to change with a mark since its last saving.
class History {
 public:
  /// Moments are event indices, and stand for the state just before that event.
  void mark(std::uint64_t moment) { marks_.insert(moment); }
  void unmark(std::uint64_t moment) { marks_.erase(moment); }

  bool has_marks() const { return !marks_.empty(); }

  /// For each event of a rank, after any mark at it and before the job's state records it.
  void before_event(int rank, std::uint64_t moment, const JobState& job) {
    if (!marks_.empty()) save_if_marked(rank, moment, job);
  }

  JobState rewind(const JobState& job, std::uint64_t marked_moment) const;

 private:
  /// A rank's record from moment `begin` up to `end`.
  struct Version {
    std::uint64_t begin;
    std::uint64_t end;
    RankRecord record;
  };

  struct Versions {
    std::vector<Version> saved;
    std::uint64_t saved_until = 0;
    std::size_t prune_size = 0;
  };

  void save_if_marked(int rank, std::uint64_t moment, const JobState& job);
  bool has_mark_in(std::uint64_t begin, std::uint64_t end) const;

  std::set<std::uint64_t> marks_;
  std::vector<Versions> by_rank_;
};

}  // namespace ranksim::harness
