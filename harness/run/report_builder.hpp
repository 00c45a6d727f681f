#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/model/event_sink.hpp"
#include "harness/checks/check.hpp"
#include "harness/run/merging.hpp"
#include "harness/run/outcome.hpp"
#include "harness/run/plan_tally.hpp"
#include "harness/state/digest.hpp"

namespace ranksim::harness {

/// Turns a run's events into its Report.
class ReportBuilder final : public detail::EventSink {
 public:
  /// `options` must outlive it. `overall`, which may be null, is a check that spans all attempts.
  ReportBuilder(const Options& options, std::unique_ptr<Check> overall,
                std::vector<Watcher*> watchers);

  void observe(const detail::Event& event) override;
  void observe_burst(const detail::Burst& burst, detail::Burst::Phase phase,
                     Duration time) override;
  void hear(const detail::Remark& remark) override;
  Outcome conclude() &&;

 private:
  /// For the kinds that each call has, so that nothing asks for the kind again.
  template <class Kind>
  void take(int rank, Duration time, const Kind& news);
  template <class Kind>
  void observe_usual(const detail::Event& event);
  template <detail::Burst::Phase Phase>
  void take_burst(const detail::Burst& burst, Duration time);
  template <class Kind>
  CheckSet observers_of(int rank, const Kind& news, const Pairing* pairing) const;
  template <class Kind>
  void record(int rank, Duration time, const Kind& news, Pairing* pairing);
  template <class Kind>
  void record_and_show(const Moment& moment);
  void observe_rare(const detail::Event& event);
  std::uint64_t count(Duration time);
  void judge(const Moment& moment, CheckSet checks);
  void show(const Moment& moment);

  void begin_checks();
  void ask_for_interests();
  void forget_if_done(GroupId group);
  void keep_for_outcome(const detail::Event& event);
  std::vector<Verdict> conclude_attempt();
  std::vector<Verdict> conclude_failed_attempt();
  /// Leaves out what an earlier attempt has found too.
  void keep(std::vector<Verdict> verdicts);

  const Options* options_;
  Outcome outcome_;
  std::size_t faults_before_attempt_ = 0;
  std::uint64_t first_skip_order_ = UINT64_MAX;
  std::optional<SpoiltOutput> spoilt_output_;
  Digest digest_;
  PlanTally plans_;
  JobState job_;
  Pairings pairings_;
  std::vector<std::unique_ptr<Check>> checks_;
  /// For each kind of event, those of them that observe it.
  std::array<CheckSet, EventKinds().size()> observers_{};
  CheckSet observers_of_successes_ = 0;
  CheckSet observers_of_routine_ = 0;
  std::unique_ptr<Check> overall_;
  std::vector<Watcher*> watchers_;
  /// By `overall_` or any watcher, which see every event.
  bool is_watched_;
  std::vector<Verdict> verdicts_;
};

}  // namespace ranksim::harness
