#include "harness/checks/skips.hpp"

#include <algorithm>

namespace ranksim::harness {

bool follows_from_a_skip(const Finding& finding, const JobState& job) {
  const auto has_skipped = [&](int rank) {
    return rank != detail::no_rank && job.rank(rank).has_skipped;
  };
  const std::string& kind = finding.kind;
  if (finding.severity == Severity::warning) return true;
  // These cannot tell whose part was missing.
  if (kind == "sampler" || kind == "unfired_fault" || kind == "no_group") return true;
  if (kind == "network" || kind == "store_lost") return finding.faults.empty();

  if (kind == "unmatched_call" || kind == "mismatch" || kind == "pairing")
    return std::ranges::any_of(finding.sites, has_skipped, &FindingSite::rank) ||
           std::ranges::any_of(finding.culprits, has_skipped);
  if (kind == "buffer_race") return std::ranges::all_of(finding.culprits, has_skipped);
  if (kind != "deadlock") return false;
  // One that has gone on to its tear-down can be part of a cycle.
  const auto waits = [&](int rank) {
    return std::ranges::count(finding.sites, rank, &FindingSite::rank) > 0;
  };
  return std::ranges::any_of(finding.waits, [&](const Waiting& waiting) {
    return std::ranges::any_of(waiting.awaited,
                               [&](int rank) { return has_skipped(rank) && waits(rank); });
  });
}

}  // namespace ranksim::harness
