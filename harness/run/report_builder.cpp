#include "harness/run/report_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <iterator>

#include "core/model/options.hpp"
#include "core/model/remark.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/support/assert.hpp"
#include "core/support/sort.hpp"
#include "core/support/text.hpp"
#include "harness/checks/skips.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

bool may_end_an_attempt(const Finding& finding) { return kind_of(finding).may_end_an_attempt; }

bool spoils_values(const FiredFault& fired) {
  return fired.type().target == FaultType::Target::data;
}

bool is_repeat_of(const Finding& earlier, const Finding& later) {
  const auto line_of = [](const FindingSite& site) {
    return std::tie(site.rank, site.file, site.line);
  };
  return earlier.kind == later.kind && earlier.culprits == later.culprits &&
         std::ranges::equal(earlier.sites, later.sites, {}, line_of, line_of);
}

void complete(Verdict& verdict, std::uint64_t events, const JobState& job) {
  Finding& finding = verdict.finding;
  RANKSIM_ASSERT(!finding.message.empty());
  RANKSIM_ASSERT(std::ranges::is_sorted(finding.culprits));
  RANKSIM_ASSERT(without(finding.victims, finding.culprits) == finding.victims);
  RANKSIM_ASSERT(finding.culprits.empty() || finding.culprits.back() < job.size());
  if (finding.event == 0) finding.event = verdict.order < events ? verdict.order + 1 : events;
  sort_stably(finding.sites, std::less(), &FindingSite::rank);
  if (finding.help.empty()) finding.help = job.words(kind_of(finding).help);
}

}  // namespace

ReportBuilder::ReportBuilder(const Options& options, std::unique_ptr<Check> overall,
                             std::vector<Watcher*> watchers)
    : options_(&options),
      job_(options),
      overall_(std::move(overall)),
      watchers_(std::move(watchers)),
      is_watched_(overall_ || !watchers_.empty()) {
  begin_checks();
}

void ReportBuilder::begin_checks() {
  pairings_ = {};
  plans_.forget_unfinished();
  checks_ = make_checks(*options_);
  ask_for_interests();
}

[[gnu::noinline]] void ReportBuilder::ask_for_interests() {
  static_assert(EventKinds().size() <= 64);
  RANKSIM_ASSERT(checks_.size() <= 64);
  observers_ = {};
  observers_of_successes_ = observers_of_routine_ = 0;
  for (std::size_t place = 0; place < checks_.size(); ++place) {
    const CheckSet check = checks_[place]->bit = CheckSet{1} << place;
    if (checks_[place]->minds_routine()) observers_of_routine_ |= check;
    if (checks_[place]->minds_successes()) observers_of_successes_ |= check;
    for (auto kinds = checks_[place]->interests().to_ullong(); kinds != 0; kinds &= kinds - 1)
      observers_.at(static_cast<std::size_t>(std::countr_zero(kinds))) |= check;
  }
}

[[gnu::always_inline]] inline std::uint64_t ReportBuilder::count(Duration time) {
  RANKSIM_ASSERT(time >= outcome_.report.virtual_time || is_real(*options_));
  outcome_.report.virtual_time = time;
  return outcome_.report.events++;
}

[[gnu::always_inline]] inline void ReportBuilder::judge(const Moment& moment, CheckSet checks) {
  for (; checks != 0; checks &= checks - 1)
    checks_[static_cast<std::size_t>(std::countr_zero(checks))]->observe(moment);
  if (moment.changes_interests) ask_for_interests();
  if (overall_) overall_->observe(moment);
}

[[gnu::noinline]] void ReportBuilder::show(const Moment& moment) {
  for (Watcher* const watcher : watchers_) {
    watcher->watch(moment.event, outcome_.report.events, job_);
    if (moment.rival) watcher->note_race(*moment.rival, job_);
  }
}

template <class Kind>
CheckSet ReportBuilder::observers_of([[maybe_unused]] int rank, [[maybe_unused]] const Kind& news,
                                     const Pairing* pairing) const {
  const CheckSet all = observers_[index_of<Kind>];
  if constexpr (std::same_as<Kind, CallFinished>) {
    const Pairing* const own = job_.membership(rank, news.group)->pending.front().pairing;
    const bool is_usual = news.failure == nullptr && (own == nullptr || own->is_complete());
    return is_usual ? all & observers_of_successes_ : all;
  } else if constexpr (std::same_as<Kind, TensorAccessed>) {
    return news.collected.length() > 0 ? all : all & observers_of_routine_;
  } else if constexpr (std::same_as<Kind, WaitEnded>) {
    return news.failed ? all : all & observers_of_successes_;
  } else if constexpr (std::same_as<Kind, CallIssued>) {
    return pairing != nullptr && pairing->has_an_echo() ? all & observers_of_routine_ : all;
  } else {
    return pairing == nullptr ? all : all & ~pairing->spared;
  }
}

template <class Kind>
void ReportBuilder::record(int rank, [[maybe_unused]] Duration time,
                           [[maybe_unused]] const Kind& news, [[maybe_unused]] Pairing* pairing) {
  if constexpr (std::same_as<Kind, CallIssued>) {
    if (job_.membership(rank, news.group)->group_rank == 0) plans_.note(rank, news);
    job_.note_issued(rank, time, news, pairing);
  } else if constexpr (std::same_as<Kind, CallFinished>) {
    if (job_.membership(rank, news.group)->group_rank == 0) plans_.note(rank, news);
    pairings_.leave(rank, news, job_);
    job_.note_finished(rank, news);
  } else if constexpr (std::same_as<Kind, CallStarted>) {
    job_.note_start(rank, news);
  } else if constexpr (std::same_as<Kind, WaitBegan>) {
    job_.note_wait(rank, time, news);
  } else if constexpr (std::same_as<Kind, WaitEnded>) {
    job_.note_end_of_wait(rank, news);
  }
}

template <class Kind>
[[gnu::always_inline]] inline void ReportBuilder::take(int rank, Duration time, const Kind& news) {
  const std::uint64_t order = count(time);
  Pairing* pairing = nullptr;
  if constexpr (std::same_as<Kind, CallIssued>) {
    pairing = pairings_.enter(rank, order, news, job_);
  } else if constexpr (requires { news.call->kind; }) {
    pairing = pairings_.of(rank, *news.call, news.group, job_);
  }
  digest_.add(rank, time, news);

  if (const CheckSet checks = observers_of(rank, news, pairing); checks != 0 || is_watched_) {
    const Event event{rank, time, news};
    Moment moment{event, order, job_, pairings_, pairing};
    if constexpr (std::same_as<Kind, DataTaken>) moment.scanned = digest_.largest_input;
    judge(moment, checks);
    if (is_watched_) {
      record_and_show<Kind>(moment);
      return;
    }
  }
  record(rank, time, news, pairing);
}

template <class Kind>
[[gnu::noinline]] void ReportBuilder::record_and_show(const Moment& moment) {
  record(moment.event.rank, moment.event.time, *moment.event.as<Kind>(), moment.pairing);
  show(moment);
}

template <class Kind>
[[gnu::noinline]] void ReportBuilder::observe_usual(const Event& event) {
  take(event.rank, event.time, *event.as<Kind>());
}

template <Burst::Phase Phase>
[[gnu::noinline, gnu::flatten]] void ReportBuilder::take_burst(const Burst& burst, Duration time) {
  // A copy, which the compiler knows that no check can change.
  const Burst own = burst;
  own.for_each<Phase>([&](const auto& news) { take(own.rank, time, news); });
}

void ReportBuilder::observe_burst(const Burst& burst, Burst::Phase phase, Duration time) {
  using enum Burst::Phase;
  switch (phase) {
    case begins: take_burst<begins>(burst, time); return;
    case finishes: take_burst<finishes>(burst, time); return;
    case returns: take_burst<returns>(burst, time); return;
  }
}

void ReportBuilder::observe(const Event& event) {
  switch (event.detail.index()) {
    case index_of<CallIssued>: observe_usual<CallIssued>(event); return;
    case index_of<CallStarted>: observe_usual<CallStarted>(event); return;
    case index_of<DataTaken>: observe_usual<DataTaken>(event); return;
    case index_of<WaitBegan>: observe_usual<WaitBegan>(event); return;
    case index_of<DataDelivered>: observe_usual<DataDelivered>(event); return;
    case index_of<CallFinished>: observe_usual<CallFinished>(event); return;
    case index_of<WaitEnded>: observe_usual<WaitEnded>(event); return;
    case index_of<CallAwaited>: observe_usual<CallAwaited>(event); return;
    case index_of<PacketArrived>: observe_usual<PacketArrived>(event); return;
    case index_of<TensorAccessed>: observe_usual<TensorAccessed>(event); return;
    default: observe_rare(event);
  }
}

[[gnu::noinline]] void ReportBuilder::observe_rare(const Event& event) {
  const auto* const flipped = event.as<BitFlipped>();
  const Moment moment{event, count(event.time), job_, pairings_,
                      flipped != nullptr
                          ? pairings_.of(event.rank, *flipped->call, flipped->group, job_)
                          : nullptr};
  digest_.add(event);
  judge(moment, observers_[event.detail.index()]);
  if (const auto* restarted = event.as<JobRestarted>()) {
    keep(restarted->is_next_round ? conclude_attempt() : conclude_failed_attempt());
    begin_checks();
  }
  job_.record(event);
  show(moment);

  switch (event.detail.index()) {
    case index_of<GroupLeft>: forget_if_done(event.as<GroupLeft>()->group); break;
    case index_of<OutputMade>:
    case index_of<CheckFailed>:
    case index_of<TestSkipped>:
    case index_of<RunStopped>:
    case index_of<Logged>: keep_for_outcome(event); break;
    default: break;
  }
}

void ReportBuilder::hear(const Remark& remark) {
  job_.hear(remark);
  for (const auto& check : checks_) {
    check->hear(remark, outcome_.report.events, job_);
    if (std::exchange(check->changes_interests, false)) ask_for_interests();
  }
  for (Watcher* const watcher : watchers_) watcher->hear(remark);
  if (const auto* peaked = remark.as<GpuMemoryPeaked>()) {
    outcome_.report.gpu_peak_bytes.resize(static_cast<std::size_t>(options_->ranks));
    std::int64_t& peak = outcome_.report.gpu_peak_bytes.at(static_cast<std::size_t>(remark.rank));
    peak = std::max(peak, peaked->bytes);
  }
}

void ReportBuilder::forget_if_done(GroupId group) {
  if (!job_.is_done_with(group)) return;
  for (const auto& check : checks_) check->forget(group);
  job_.forget(group);
}

void ReportBuilder::keep_for_outcome(const Event& event) {
  if (const auto* output = event.as<OutputMade>()) {
    const TensorValues& values = output->values;
    outcome_.report.outputs.push_back({.rank = event.rank,
                                       .name = std::string(output->name),
                                       .dtype = values.dtype,
                                       .shape = {values.shape.begin(), values.shape.end()},
                                       .bytes = {values.bytes.begin(), values.bytes.end()}});
    Output& kept = outcome_.report.outputs.back();
    const Buffer buffer{kept.bytes.data(), std::ssize(kept.bytes) / size_of(kept.dtype)};
    if (is_floating_point(kept.dtype) && first_non_finite({&buffer, 1}, kept.dtype))
      spoilt_output_ = {event.rank, kept.name, outcome_.report.events};
  } else if (const auto* failed = event.as<CheckFailed>()) {
    outcome_.has_failed_a_check = true;
    if (failed->is_assertion && !outcome_.failed_assertion)
      outcome_.failed_assertion = job_.site(event.rank, failed->site, std::string(failed->message));
  } else if (const auto* skipped = event.as<TestSkipped>()) {
    if (outcome_.first_skip) return;
    outcome_.first_skip = {event.rank, skipped->site.file, skipped->site.line,
                           std::string(skipped->message)};
    first_skip_order_ = outcome_.report.events - 1;
  } else if (const auto* stopped = event.as<RunStopped>()) {
    outcome_.was_interrupted = stopped->reason == RunStopped::Reason::interrupted;
  } else if (const auto* logged = event.as<Logged>()) {
    fmt::print(stderr, "[{:.6f} s, rank {}] {}\n",
               std::chrono::duration<double>(event.time).count(), event.rank,
               printable(logged->text));
  }
}

std::vector<Verdict> ReportBuilder::conclude_attempt() {
  std::vector<Verdict> verdicts;
  for (Pairing* const pairing : pairings_.open()) {
    for (const auto& check : checks_) check->close(*pairing, job_);
  }
  for (const auto& check : checks_) check->conclude(job_, verdicts);
  merge_verdicts(verdicts, std::exchange(spoilt_output_, std::nullopt), options_->strict);
  if (!outcome_.has_failed_a_check) {
    std::erase_if(verdicts, [&](const Verdict& verdict) {
      // A call that the rank never made shows on others, who may have made theirs before.
      const bool may_follow = verdict.order >= first_skip_order_ ||
                              verdict.finding.kind == "unmatched_call" ||
                              verdict.finding.kind == "sampler";
      return job_.has_any_skipped() && may_follow && follows_from_a_skip(verdict.finding, job_);
    });
  }
  if (!verdicts.empty() && verdicts.front().finding.severity == Severity::error) {
    for (const auto& check : checks_) check->add_evidence(verdicts.front());
  }
  for (Verdict& verdict : verdicts) complete(verdict, outcome_.report.events, job_);
  return verdicts;
}

std::vector<Verdict> ReportBuilder::conclude_failed_attempt() {
  spoilt_output_.reset();
  std::vector<Verdict> verdicts = conclude_attempt();
  auto cause = std::ranges::find_if(verdicts, may_end_an_attempt, &Verdict::finding);
  if (cause == verdicts.end()) cause = verdicts.begin();
  outcome_.report.restarts.push_back(cause == verdicts.end() ? Finding{.kind = "exception"}
                                                             : cause->finding);
  // Restarts are for faults. The other errors are the program's bugs, whether or not it ran again.
  RANKSIM_ASSERT(faults_before_attempt_ <= job_.faults().all().size());
  const auto fired = std::span(job_.faults().all()).subspan(faults_before_attempt_);
  const bool may_have_noticed = std::ranges::any_of(fired, spoils_values);
  std::erase_if(verdicts, [&](const Verdict& each) {
    const Finding& finding = each.finding;
    return may_end_an_attempt(finding) &&
           (!finding.faults.empty() || (finding.kind == "exception" && may_have_noticed));
  });
  faults_before_attempt_ = job_.faults().all().size();
  outcome_.report.outputs.clear();
  return verdicts;
}

void ReportBuilder::keep(std::vector<Verdict> verdicts) {
  std::erase_if(verdicts, [&](const Verdict& verdict) {
    return std::ranges::any_of(verdicts_, [&](const Verdict& earlier) {
      return is_repeat_of(earlier.finding, verdict.finding);
    });
  });
  std::ranges::move(verdicts, std::back_inserter(verdicts_));
}

Outcome ReportBuilder::conclude() && {
  keep(conclude_attempt());
  if (overall_) overall_->conclude(job_, verdicts_);
  sort_verdicts(verdicts_);
  if (!verdicts_.empty()) {
    outcome_.has_timed_out = verdicts_.front().is_timeout;
    outcome_.program_text = verdicts_.front().program_text;
  }
  for (Verdict& verdict : verdicts_) {
    complete(verdict, outcome_.report.events, job_);
    outcome_.report.findings.push_back(std::move(verdict.finding));
  }
  for (const FiredFault& fired : job_.faults().all()) {
    if (fired.accident.empty()) outcome_.report.faults.push_back(fired.fault);
  }
  sort_stably(outcome_.report.outputs, std::less(), &Output::rank);
  outcome_.report.plans = std::move(plans_.uses);
  outcome_.report.ranks = options_->ranks;
  outcome_.report.digest = digest_.finish();
  outcome_.report.expectation = options_->expect;
  outcome_.report.backend = options_->backend.value_or(Backend::emulator);
  outcome_.report.seed = options_->seed.value_or(0);
  outcome_.report.unchecked = unchecked_kinds(*options_);
  return std::move(outcome_);
}

}  // namespace ranksim::harness
