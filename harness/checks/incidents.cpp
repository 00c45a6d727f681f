#include "harness/checks/incidents.hpp"

#include <algorithm>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

void Incidents::add(std::string_view kind, Severity severity, Verdict::Role role, FindingSite site,
                    std::uint64_t order, std::optional<FindingSite> related,
                    std::string_view type) {
  const std::string place(site.file.empty() ? type : site.file);
  const auto [entry, is_new] =
      entries_.try_emplace({std::string(kind), severity, place, site.line});
  if (is_new) {
    entry->second.verdict = {
        .finding = {.kind = std::string(kind), .severity = severity}, .role = role, .order = order};
  }
  const bool is_first = entry->second.first_by_rank.try_emplace(site.rank, std::move(site)).second;
  if (is_first && related) entry->second.related.push_back(*std::move(related));
}

void Incidents::conclude(std::vector<Verdict>& verdicts) {
  for (auto& [key, entry] : entries_) {
    Finding& finding = entry.verdict.finding;
    RANKSIM_ASSERT(!entry.first_by_rank.empty());
    // The lowest rank speaks for all, so that the message does not depend on the seed.
    const std::string headline = entry.first_by_rank.begin()->second.note;
    std::vector<int> speakers;
    for (auto& [rank, site] : entry.first_by_rank) {
      finding.culprits.push_back(rank);
      if (site.note == headline) {
        speakers.push_back(rank);
        site.note.clear();
      }
      finding.sites.push_back(std::move(site));
    }
    finding.sites.insert(finding.sites.end(), entry.related.begin(), entry.related.end());
    RANKSIM_ASSERT(!speakers.empty());
    finding.message = detail::format_ranks(speakers) + ": " + headline;
    verdicts.push_back(std::move(entry.verdict));
  }
}

}  // namespace ranksim::harness
