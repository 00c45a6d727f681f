#include "harness/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "core/events/remark.hpp"
#include "core/support/text.hpp"
#include "harness/checks/makers.hpp"
#include "harness/kinds.hpp"
#include "harness/merging.hpp"
#include "harness/report/python_wording.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

bool may_end_an_attempt(const Finding& finding) {
  constexpr std::array<std::string_view, 5> kinds{"rank_lost", "network", "store_lost", "late_rank",
                                                  "exception"};
  return std::ranges::count(kinds, finding.kind) > 0;
}

bool spoils_values(const FiredFault& fired) {
  return fired.kind() == Fault::Kind::corrupt || fired.kind() == Fault::Kind::nan;
}

bool is_repeat_of(const Finding& earlier, const Finding& later) {
  const auto line_of = [](const FindingSite& site) {
    return std::tie(site.rank, site.file, site.line);
  };
  return earlier.kind == later.kind && earlier.culprits == later.culprits &&
         std::ranges::equal(earlier.sites, later.sites, {}, line_of, line_of);
}

void complete(Verdict& verdict, std::uint64_t events) {
  Finding& finding = verdict.finding;
  finding.event = verdict.order < events ? verdict.order + 1 : events;
  std::ranges::stable_sort(finding.sites, {}, &FindingSite::rank);
  if (finding.help.empty()) finding.help = usual_help(finding.kind);
  reword_for_python(finding);
}

}  // namespace

Judge::Judge(const Options& options, std::unique_ptr<Check> overall, std::vector<Watcher*> watchers)
    : options_(&options),
      ledger_(options),
      overall_(std::move(overall)),
      watchers_(std::move(watchers)) {
  begin_checks();
}

void Judge::begin_checks() {
  checks_ = make_checks(*options_);
  ask_for_interests();
}

void Judge::ask_for_interests() {
  observers_ = {};
  for (const auto& check : checks_) {
    const EventKinds kinds = check->interests();
    for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
      if (kinds[kind]) observers_.at(kind).push_back(check.get());
    }
  }
}

void Judge::observe(const Event& event) {
  const Moment moment{event, report_.events++, ledger_};
  report_.virtual_time = event.time;
  digest_.add(event);
  for (Check* const check : observers_[event.detail.index()]) check->observe(moment);
  if (moment.changes_interests) ask_for_interests();
  if (overall_) overall_->observe(moment);
  if (const auto* restarted = event.as<JobRestarted>())
    restarted->is_next_round ? begin_next_round() : restart();
  ledger_.record(event);
  for (Watcher* const watcher : watchers_) watcher->watch(event, report_.events, ledger_);
  switch (event.detail.index()) {
    case index_of<GroupLeft>: forget_if_done(event.as<GroupLeft>()->group); break;
    case index_of<OutputMade>:
    case index_of<CheckFailed>:
    case index_of<TestSkipped>:
    case index_of<Logged>: keep_for_outcome(event); break;
    default: break;
  }
}

void Judge::hear(const Remark& remark) {
  for (const auto& check : checks_) check->hear(remark, report_.events, ledger_);
  if (const auto* peaked = remark.as<GpuMemoryPeaked>()) {
    report_.gpu_peak_bytes.resize(static_cast<std::size_t>(options_->ranks));
    std::int64_t& peak = report_.gpu_peak_bytes.at(static_cast<std::size_t>(remark.rank));
    peak = std::max(peak, peaked->bytes);
  }
}

void Judge::forget_if_done(GroupId group) {
  if (!ledger_.is_done_with(group)) return;
  for (const auto& check : checks_) check->forget(group);
  ledger_.forget(group);
}

void Judge::keep_for_outcome(const Event& event) {
  if (const auto* output = event.as<OutputMade>()) {
    const TensorValues& values = output->values;
    report_.outputs.push_back({.rank = event.rank,
                               .name = std::string(output->name),
                               .dtype = values.dtype,
                               .shape = {values.shape.begin(), values.shape.end()},
                               .bytes = {values.bytes.begin(), values.bytes.end()}});
  } else if (event.as<CheckFailed>() != nullptr) {
    has_failed_a_check_ = true;
  } else if (const auto* skipped = event.as<TestSkipped>()) {
    if (!first_skip_) {
      first_skip_ = {event.rank, skipped->site.file, skipped->site.line,
                     std::string(skipped->message)};
    }
  } else if (const auto* logged = event.as<Logged>()) {
    fmt::print(stderr, "[{:.6f} s, rank {}] {}\n",
               std::chrono::duration<double>(event.time).count(), event.rank,
               printable(logged->text));
  }
}

std::vector<Verdict> Judge::conclude_attempt() {
  std::vector<Verdict> verdicts;
  for (const auto& check : checks_) check->conclude(ledger_, verdicts);
  merge_verdicts(verdicts, options_->strict);
  if (!verdicts.empty() && verdicts.front().finding.severity == Severity::error) {
    for (const auto& check : checks_) check->add_evidence(verdicts.front());
  }
  for (Verdict& verdict : verdicts) complete(verdict, report_.events);
  return verdicts;
}

void Judge::restart() {
  std::vector<Verdict> verdicts = conclude_attempt();
  auto cause = std::ranges::find_if(verdicts, may_end_an_attempt, &Verdict::finding);
  if (cause == verdicts.end()) cause = verdicts.begin();
  report_.restarts.push_back(cause == verdicts.end() ? Finding{.kind = "exception"}
                                                     : cause->finding);
  // Restarts are for faults. The other errors are the program's bugs, whether or not it ran again.
  const auto fired = std::span(ledger_.faults().all()).subspan(faults_before_attempt_);
  const bool may_have_noticed = std::ranges::any_of(fired, spoils_values);
  std::erase_if(verdicts, [&](const Verdict& each) {
    const Finding& finding = each.finding;
    return may_end_an_attempt(finding) &&
           (!finding.faults.empty() || (finding.kind == "exception" && may_have_noticed));
  });
  faults_before_attempt_ = ledger_.faults().all().size();
  keep(std::move(verdicts));
  report_.outputs.clear();
  begin_checks();
}

void Judge::begin_next_round() {
  keep(conclude_attempt());
  begin_checks();
}

void Judge::keep(std::vector<Verdict> verdicts) {
  std::erase_if(verdicts, [&](const Verdict& verdict) {
    return std::ranges::any_of(verdicts_, [&](const Verdict& earlier) {
      return is_repeat_of(earlier.finding, verdict.finding);
    });
  });
  std::ranges::move(verdicts, std::back_inserter(verdicts_));
}

Outcome Judge::conclude() && {
  keep(conclude_attempt());
  if (overall_) overall_->conclude(ledger_, verdicts_);
  sort_verdicts(verdicts_);
  const bool has_timed_out = !verdicts_.empty() && verdicts_.front().is_timeout;
  for (Verdict& verdict : verdicts_) {
    complete(verdict, report_.events);
    report_.findings.push_back(std::move(verdict.finding));
  }
  for (const FiredFault& fired : ledger_.faults().all()) {
    if (fired.accident.empty()) report_.faults.push_back(fired.fault);
  }
  std::ranges::stable_sort(report_.outputs, {}, &Output::rank);
  report_.ranks = options_->ranks;
  report_.digest = digest_.finish();
  report_.expectation = options_->expect;
  report_.backend = options_->backend.value_or(Backend::emulator);
  report_.seed = options_->seed.value_or(0);
  return {std::move(report_), has_failed_a_check_, std::move(first_skip_), has_timed_out};
}

}  // namespace ranksim::harness
