#include "harness/report/site_lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "harness/report/fold.hpp"

namespace ranksim::harness {

SiteLines fold_sites(const std::vector<FindingSite>& sites, std::size_t lines_max) {
  auto folds = fold_ranks(
      sites, [](const FindingSite& site) { return std::tie(site.file, site.line, site.note); });
  // Ranks that each wait for their own neighbour have one line of the program in common.
  const bool folds_by_line = folds.size() > lines_max;
  if (folds_by_line)
    folds =
        fold_ranks(sites, [](const FindingSite& site) { return std::tie(site.file, site.line); });
  SiteLines folded;
  for (const auto& [site, ranks] : first_few(folds, lines_max)) {
    const auto differs = [&, first = site](const FindingSite& other) {
      return other.line == first->line && other.file == first->file && other.note != first->note;
    };
    const bool is_example = folds_by_line && std::ranges::any_of(sites, differs);
    folded.lines.push_back({site, ranks,
                            is_example
                                ? fmt::format("for example, rank {}: {}", site->rank, site->note)
                                : site->note});
  }
  if (folds.size() > lines_max) {
    folded.remainder =
        fmt::format("and {} more lines, which the JSON report lists", folds.size() - lines_max);
  }
  return folded;
}

}  // namespace ranksim::harness
