#include "harness/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// A mismatch can lead to any kind of stall. A rank's own error only does by ending that rank.
bool explains(const Verdict& cause, const Finding& stall) {
  if (cause.role != Verdict::Role::cause_of_stall) return false;
  if (cause.finding.kind == "mismatch") return true;
  if (stall.kind == "deadlock" || stall.kind == "late_rank") return false;
  if (cause.finding.kind != "check_failed") return true;
  std::set<int> stalled;
  for (const FindingSite& site : stall.sites) stalled.insert(site.rank);
  return !std::ranges::includes(stalled, cause.finding.culprits);
}

/// Ranks that waited in vain after an error elsewhere are its victims, and no finding of their own.
void merge_stall_into_its_cause(std::vector<Verdict>& verdicts) {
  const auto stall = std::ranges::find(verdicts, Verdict::Role::stall, &Verdict::role);
  if (stall == verdicts.end()) return;
  const auto cause = std::find_if(
      verdicts.begin(), stall, [&](const Verdict& each) { return explains(each, stall->finding); });
  if (cause == stall) return;

  std::vector<FindingSite>& sites = cause->finding.sites;
  std::set<int> shown;
  for (const FindingSite& site : sites) shown.insert(site.rank);
  for (FindingSite& site : stall->finding.sites) {
    if (!shown.contains(site.rank)) sites.push_back(std::move(site));
  }
  verdicts.erase(stall);
}

}  // namespace

Judge::Judge(const Options& options) : options_(&options), ledger_(options.ranks) {
  checks_.push_back(make_mismatch_check());
  checks_.push_back(make_divergence_check());
  checks_.push_back(make_program_error_check());
  checks_.push_back(make_failed_check_check());
  checks_.push_back(make_stall_check(options));
  checks_.push_back(make_unmatched_collective_check());
  checks_.push_back(make_limit_check(options));
}

void Judge::observe(const Event& event) {
  const Moment moment{event, report_.events++, ledger_};
  report_.virtual_time = event.time;
  digest_.add(event);
  for (const auto& check : checks_) check->observe(moment);
  ledger_.record(event);

  if (const auto* output = event.as<OutputMade>()) {
    const TensorValues& values = output->values;
    report_.outputs.push_back({.rank = event.rank,
                               .name = std::string(output->name),
                               .dtype = values.dtype,
                               .shape = {values.shape.begin(), values.shape.end()},
                               .bytes = {values.bytes.begin(), values.bytes.end()}});
  } else if (const auto* logged = event.as<Logged>()) {
    fmt::print(stderr, "[{:.6f} s, rank {}] {}\n",
               std::chrono::duration<double>(event.time).count(), event.rank,
               printable(logged->text));
  }
}

Report Judge::conclude() && {
  std::vector<Verdict> verdicts;
  for (const auto& check : checks_) check->conclude(ledger_, verdicts);
  if (options_->strict) {
    for (Verdict& verdict : verdicts) verdict.finding.severity = Severity::error;
  }
  std::ranges::sort(verdicts, {}, [](const Verdict& verdict) {
    return std::tuple(verdict.finding.severity, verdict.order, verdict.role);
  });
  merge_stall_into_its_cause(verdicts);
  for (Verdict& verdict : verdicts) {
    std::ranges::stable_sort(verdict.finding.sites, {}, &FindingSite::rank);
    report_.findings.push_back(std::move(verdict.finding));
  }

  std::ranges::stable_sort(report_.outputs, {}, &Output::rank);
  report_.ranks = options_->ranks;
  report_.digest = digest_.finish();
  report_.expectation = options_->expect;
  return std::move(report_);
}

}  // namespace ranksim::harness
