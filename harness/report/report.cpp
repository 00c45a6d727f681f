#include "harness/report/report.hpp"

#include <algorithm>
#include <iterator>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/state/rank_sets.hpp"

namespace ranksim {

const FindingSite* harness::main_site_of(const Finding& finding) {
  const FindingSite* any = nullptr;
  for (const FindingSite& site : finding.sites) {
    if (site.file.empty()) continue;
    if (is_among(site.rank, finding.culprits)) return &site;
    if (any == nullptr) any = &site;
  }
  return any;
}

bool Report::passed() const {
  return std::ranges::count(findings, Severity::error, &Finding::severity) == 0;
}

bool Report::as_expected() const {
  if (!expectation) return passed();
  const auto meets = [&expected = *expectation](const Finding& finding) {
    if (finding.kind != expected.finding) return false;
    return !expected.culprits || std::ranges::is_permutation(*expected.culprits, finding.culprits);
  };
  return passed() ? std::ranges::any_of(findings, meets) : meets(findings.front());
}

const Output& Report::output(int rank, std::string_view name) const {
  const auto of_rank = std::ranges::equal_range(outputs, rank, {}, &Output::rank);
  const auto none = std::reverse_iterator(of_rank.begin());
  const auto last =
      std::ranges::find(std::reverse_iterator(of_rank.end()), none, name, &Output::name);
  if (last != none) return *last;
  detail::reject({}, "output: rank {} made no output named {}", rank, detail::quote(name));
}

}  // namespace ranksim
