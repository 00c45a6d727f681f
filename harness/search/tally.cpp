#include "harness/search/tally.hpp"

#include <algorithm>

#include "core/model/options.hpp"
#include "harness/report/report.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

/// Each costs the search's patience or a whole budget of events, so a program that always spins
/// would take hours.
constexpr std::uint64_t spins_max = 20;

bool is_same_cause(const Finding& left, const Finding& right) {
  const FindingSite* const one = main_site_of(left);
  const FindingSite* const other = main_site_of(right);
  if (left.kind != right.kind) return false;
  if (one == nullptr || other == nullptr) return one == other;
  return one->line == other->line && one->file == other->file;
}

/// Whether it is a new one.
bool count_cause(std::vector<Cause>& causes, const Finding& finding, std::uint64_t seed,
                 bool is_expected) {
  const auto known = std::ranges::find_if(causes, [&](const Cause& cause) {
    return cause.expected == is_expected && is_same_cause(cause.finding, finding);
  });
  if (known != causes.end()) {
    ++known->runs;
    return false;
  }
  causes.push_back({finding, seed, 1, is_expected});
  return true;
}

}  // namespace

Outcome Tally::gist_of(const Run& run) {
  const Outcome& outcome = run.outcome;
  Outcome gist{.has_failed_a_check = outcome.has_failed_a_check,
               .fatal_patience = outcome.fatal_patience,
               .was_excused = outcome.was_excused};
  if (outcome.first_skip) gist.first_skip.emplace();
  if (outcome.report.events >= detail::event_budget(run.options))
    gist.report.events = detail::event_budget(run.options);
  gist.report.faults = outcome.report.faults;
  for (const Finding& finding : outcome.report.findings) {
    Finding& brief = gist.report.findings.emplace_back(
        Finding{.kind = finding.kind, .culprits = finding.culprits, .severity = finding.severity});
    if (const FindingSite* const site = main_site_of(finding))
      brief.sites = {{site->rank, site->file, site->line}};
    if (!outcome.report.passed()) break;
  }
  return gist;
}

bool Tally::is_wrong(const Outcome& outcome) const {
  if (judge_) return judge_(outcome);
  return !outcome.report.passed() && !outcome.report.as_expected();
}

bool Tally::has_had_enough() const { return spins_ >= spins_max; }

bool Tally::count(Run run) {
  const Report& report = run.outcome.report;
  const bool is_expected = report.expectation && report.as_expected() && !is_wrong(run.outcome);
  bool is_first = false;
  ++summary.seeds;
  if (run.outcome.was_excused) ++summary.seeds_excused;
  if (is_added("nondeterminism", run.options)) ++summary.seeds_run_twice;
  for (const Fault& fault : report.faults) ++summary.faults_fired[fault.kind()];
  if (report.passed()) {
    for (const Finding& warning : report.findings) {
      is_first |= count_cause(summary.warnings, warning, report.seed,
                              is_expected && warning.kind == report.expectation->finding);
    }
  } else {
    ++summary.failures;
    is_first = count_cause(summary.causes, report.findings.front(), report.seed, is_expected);
    if (run.outcome.has_spun() || report.events >= detail::event_budget(run.options)) ++spins_;
  }
  const auto keep_first = [&](auto& kept, const auto& value) {
    if (kept) return;
    kept = value;
    is_first = true;
  };
  if (run.outcome.failed_assertion) keep_first(failed_assertion, *run.outcome.failed_assertion);
  if (is_wrong(run.outcome)) keep_first(wrong, run);
  if (is_expected) keep_first(expected, run);
  last = std::move(run);
  return is_first;
}

}  // namespace ranksim::harness
