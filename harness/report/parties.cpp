#include "harness/report/parties.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "harness/report/fold.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim::harness {
namespace {

void add_lines(Party& party, const std::vector<FindingSite>& sites, std::size_t shown_max) {
  auto folds = fold_ranks(sites, [](const FindingSite& site) {
    return std::tie(site.file, site.line, site.note, site.callers);
  });
  // Ranks that each wait for their own neighbour have one line of the program in common.
  const bool folds_by_line = folds.size() > shown_max;
  if (folds_by_line)
    folds =
        fold_ranks(sites, [](const FindingSite& site) { return std::tie(site.file, site.line); });
  for (const auto& fold : first_few(folds, shown_max)) {
    FindingSite site = *fold.item;
    const auto differs = [&](const FindingSite& other) {
      return other.line == site.line && other.file == site.file && other.note != site.note;
    };
    if (folds_by_line && !site.note.empty() && std::ranges::any_of(sites, differs))
      site.note = fmt::format("for example, rank {}: {}", site.rank, site.note);
    const auto came_another_way = [&](const FindingSite& other) {
      return other.line == site.line && other.file == site.file && other.callers != site.callers;
    };
    if (folds_by_line && std::ranges::any_of(sites, came_another_way)) site.callers.clear();
    party.lines.push_back({std::move(site), fold.ranks});
  }
  if (folds.size() > shown_max) {
    party.remainder =
        fmt::format("and {} more lines, which the JSON report lists", folds.size() - shown_max);
  }
}

}  // namespace

std::vector<Party> parties_of(const Finding& finding, std::size_t others_lines_max) {
  constexpr std::size_t shown_max = 4;
  std::vector<FindingSite> culprits;
  std::vector<FindingSite> victims;
  std::vector<FindingSite> others;
  for (const FindingSite& site : finding.sites) {
    if (site.file.empty() && site.note.empty()) continue;
    (is_among(site.rank, finding.culprits)  ? culprits
     : is_among(site.rank, finding.victims) ? victims
                                            : others)
        .push_back(site);
  }
  std::vector<Party> parties;
  const auto add = [&](const std::string& role, const std::vector<int>& ranks,
                       const std::vector<FindingSite>& sites, std::size_t count) {
    if (ranks.empty() && sites.empty()) return;
    add_lines(parties.emplace_back(Party{ranks.size() > 1 ? role + "s" : role, ranks}), sites,
              count);
  };
  add("culprit", finding.culprits, culprits, shown_max);
  add("victim", finding.victims, victims, shown_max);
  // These lines are all that such a finding has to tell.
  constexpr std::size_t reads_max = 12;
  const std::size_t places_max = finding.kind == "made_up_value" ? reads_max : shown_max;
  add(parties.empty() ? "at" : "others", {}, others,
      parties.empty() ? places_max : others_lines_max);
  return parties;
}

}  // namespace ranksim::harness
