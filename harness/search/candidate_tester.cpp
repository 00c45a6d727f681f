#include "harness/search/candidate_tester.hpp"

#include <algorithm>
#include <cctype>
#include <ranksim/errors.hpp>

#include "core/support/text.hpp"
#include "emulator/emulator.hpp"
#include "emulator/scheduler/steering.hpp"
#include "harness/report/report.hpp"
#include "harness/search/fair_run.hpp"
#include "harness/search/sweep.hpp"
#include "posix/interruption.hpp"

namespace ranksim::harness {
namespace {

// The budget is in runs and events, and not in time, so that the result is the same everywhere.
constexpr std::uint64_t runs_max = 20'000;
constexpr std::uint64_t events_max = 200'000'000;
constexpr std::uint64_t events_for_a_spin = events_max / 10;

constexpr std::uint64_t gauge_seeds = 16;
constexpr std::uint64_t rare_seeds = 96;
constexpr std::uint64_t very_rare_seeds = 384;
/// A candidate that has some other error on this many seeds in a row, or a fault that does not
/// fire, is simply broken.
constexpr std::uint64_t broken_seeds = 4;

/// A program's own text, without the ranks and sizes in it, nor the plurals that go with them.
std::string without_numbers(std::string_view program_text) {
  std::string words(detail::first_line(program_text));
  std::erase_if(words,
                [](unsigned char letter) { return std::isalpha(letter) == 0 || letter == 's'; });
  return words;
}

/// Cutting a wait or a write easily makes another race, or other undefined data, at the same line.
/// Such a finding has a site for each culprit, and then those of its other side.
bool keeps_other_side(const Finding& finding, const Finding& original) {
  if (original.kind != "stream_race" && original.kind != "undefined_data") return true;
  const FindingSite& wanted = original.sites.at(original.culprits.size());
  return std::ranges::any_of(finding.sites, [&](const FindingSite& site) {
    return site.line == wanted.line && site.file == wanted.file;
  });
}

Case without_faults(Case subject) {
  subject.faults.clear();
  return subject;
}

}  // namespace

CandidateTester::CandidateTester(Case failing, Outcome outcome, const SearchOptions& search)
    : best_(std::move(failing)),
      outcome_(std::move(outcome)),
      target_(finding()),
      // Taking a step out can turn a program into an endless loop.
      limits_{.jobs = search.jobs,
              .patience = search.patience,
              .events_max = (10 * outcome_.report.events) + 1'000'000},
      needs_a_guide_(emulator::Steering::is_in(best_.seed)) {}

bool CandidateTester::is_spent() const {
  return runs_ >= runs_max || events_ >= events_max || posix::Interruption::is_pending();
}

bool CandidateTester::is_alike(const Outcome& outcome) const {
  if (outcome.report.passed()) return false;
  const Finding& first = outcome.report.findings.front();
  if (first.kind != target_.kind || (first.victims.empty() && !target_.victims.empty()))
    return false;
  if (exception_words_ && without_numbers(outcome.program_text) != *exception_words_) return false;
  const FindingSite* const wanted = main_site_of(target_);
  const FindingSite* const main = main_site_of(first);
  if (wanted == nullptr || main == nullptr) return wanted == main;
  if (!keeps_other_side(first, target_)) return false;
  const auto is_culprit = [&](int rank) {
    return std::ranges::binary_search(first.culprits, rank);
  };
  return std::ranges::any_of(first.sites, [&](const FindingSite& site) {
    return site.line == wanted->line && site.file == wanted->file &&
           is_culprit(site.rank) == is_culprit(main->rank);
  });
}

void CandidateTester::run_seeds(const Case& subject, std::uint64_t seeds,
                                const std::function<bool(Outcome)>& take, bool is_guided) {
  const Subject built = subject.build();
  const auto options_of = [&](std::uint64_t seed) {
    Options options = built.options;
    options.seed = seed;
    return options;
  };
  const auto perform = [&](std::uint64_t, std::uint64_t seed, emulator::Pulse* pulse,
                           Watcher* watcher) {
    return carry_out_fairly(options_of(seed), built.program, pulse, watcher);
  };
  bool goes_on = true;
  const auto count = [&](std::uint64_t, std::uint64_t seed, const Return& result) {
    ++runs_;
    if (result.kind == Return::Kind::gave_up) {
      events_ += limits_.events_max;
      return goes_on = false;
    }
    Outcome outcome = result.outcome(options_of(seed));
    events_ += outcome.has_spun() ? events_for_a_spin : outcome.report.events;
    return goes_on = take(std::move(outcome)) && !is_spent();
  };
  Sweep{subject.seed, 1}.run(perform, count, limits_);
  if (goes_on) Sweep{0, seeds - 1, is_guided}.run(perform, count, limits_);
}

std::optional<Outcome> CandidateTester::find_failure(const Case& candidate, std::uint64_t seeds) {
  std::optional<Outcome> found;
  std::uint64_t misses = 0;
  bool has_a_chance = false;
  const std::size_t faults_needed =
      std::min(candidate.faults.size(), outcome_.report.faults.size());
  const auto take = [&](Outcome outcome) {
    has_a_chance |= outcome.report.passed() && outcome.report.faults.size() >= faults_needed;
    if (is_alike(outcome)) found = std::move(outcome);
    return !found && (has_a_chance || ++misses < broken_seeds);
  };
  run_seeds(candidate, seeds, take, needs_a_guide_);
  return found;
}

std::uint64_t CandidateTester::count_failures(const Case& candidate, std::uint64_t seeds) {
  std::uint64_t passes = 0;
  run_seeds(candidate, seeds, [&](const Outcome& outcome) {
    if (outcome.report.passed()) ++passes;
    return true;
  });
  return seeds - passes;
}

bool CandidateTester::stays_rare(const Case& candidate) {
  std::uint64_t runs = 0;
  std::uint64_t failures = 0;
  run_seeds(candidate, very_rare_seeds, [&](const Outcome& outcome) {
    if (!outcome.report.passed()) ++failures;
    const bool is_settled =
        failures > *failures_max_ || failures + (very_rare_seeds - ++runs) <= *failures_max_;
    const bool is_far_below =
        runs >= rare_seeds && 2 * failures * very_rare_seeds <= *failures_max_ * runs;
    return !is_settled && !is_far_below;
  });
  return failures <= *failures_max_;
}

void CandidateTester::measure_rarity() {
  std::uint64_t failures = count_failures(best_, rare_seeds) * (very_rare_seeds / rare_seeds);
  // A handful of failures says little about their rate.
  if (failures < very_rare_seeds / 4) failures = count_failures(best_, very_rare_seeds);
  // A race is somewhat likelier in a shorter program.
  failures_max_ = std::min((3 * failures) + 8, very_rare_seeds - 1);
  is_very_rare_ = failures <= very_rare_seeds / 32;
  if (is_very_rare_) seeds_each_ = very_rare_seeds;
}

bool CandidateTester::needs_a_control() const {
  const bool is_own_check = target_.kind == "check_failed" || target_.kind == "exception";
  return is_own_check && !must_pass_without_faults_ && !failures_max_;
}

bool CandidateTester::passes(const Case& subject) {
  try {
    return !is_spent() && count_failures(subject, 1) == 0;
  } catch (const UsageError&) {
    return false;
  }
}

bool CandidateTester::adopts_within(Case candidate, std::uint64_t seeds) {
  std::optional<Outcome> failure = find_failure(candidate, seeds);
  if (!failure) return false;
  candidate.seed = failure->report.seed;
  const bool is_edit = candidate.draft != best_.draft && candidate.ranks == best_.ranks;
  if (is_edit && needs_a_control() && failure->program_text != outcome_.program_text) return false;
  if (must_pass_without_faults_ && count_failures(without_faults(candidate), 1) > 0) return false;
  if (failures_max_ && !stays_rare(candidate)) return false;
  best_ = std::move(candidate);
  outcome_ = *std::move(failure);
  return true;
}

bool CandidateTester::adopts(Case candidate) {
  if (is_spent() || !examined_.insert(candidate.hash()).second) return false;
  try {
    candidate.build();
  } catch (const UsageError&) {
    return false;
  }
  return adopts_within(std::move(candidate), seeds_each_);
}

void CandidateTester::prefer_seed(std::uint64_t seed) {
  Case candidate = best_;
  if (std::exchange(candidate.seed, seed) != seed && !is_spent())
    adopts_within(std::move(candidate), 1);
}

void CandidateTester::gauge() {
  if (is_very_rare_) return;
  // Each spin takes seconds.
  if (outcome_.has_spun()) return;
  std::uint64_t hits = 0;
  run_seeds(best_, gauge_seeds, [&](const Outcome& outcome) {
    passed_when_gauged_ |= outcome.report.passed();
    if (is_alike(outcome)) ++hits;
    return true;
  });
  seeds_each_ = hits == gauge_seeds ? 2 : hits > gauge_seeds / 3 ? gauge_seeds : rare_seeds;
}

void CandidateTester::pin_faults() {
  if (std::ranges::count(best_.faults, Fault::Kind::random, &Fault::kind) == 0) return;
  const Subject subject = best_.build();
  const ChildTask task = [&](const ChildHandle& child) {
    Outcome picked;
    picked.report.faults =
        emulator::pick_faults(subject.options, best_.seed, subject.program, {child.pulse()});
    return to_bytes(picked);
  };
  // If the run without faults dies, that is the failure, and none fired.
  const Return result = run_apart(task, {.patience = limits_.patience});
  Case pinned = best_;
  pinned.faults = outcome_from(result.bytes).report.faults;
  adopts_within(std::move(pinned), 1);
}

bool CandidateTester::study() {
  const std::string words = without_numbers(outcome_.program_text);
  Case once = best_;
  once.runs_twice &= target_.kind == "nondeterminism";
  // The clock need not differ at the same event each time.
  const std::uint64_t tries = target_.kind == "nondeterminism" ? gauge_seeds : 1;
  if (!adopts_within(once, tries) && !(best_.runs_twice && adopts_within(best_, 1))) return false;
  // A text that differs between two runs of one case, as by a temporary path, tells nothing.
  if (target_.kind == "exception" && without_numbers(outcome_.program_text) == words)
    exception_words_ = words;
  pin_faults();
  gauge();
  if (!best_.faults.empty()) {
    if (adopts(without_faults(best_))) {
      passed_when_gauged_ = false;
      gauge();
    } else {
      must_pass_without_faults_ = count_failures(without_faults(best_), 1) == 0;
    }
  }
  if (best_.faults.empty() && passed_when_gauged_ && target_.kind != "nondeterminism")
    measure_rarity();
  examined_.insert(best_.hash());
  return true;
}

}  // namespace ranksim::harness
