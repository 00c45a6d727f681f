#include "harness/replay/reenactment.hpp"

#include <algorithm>

#include "core/model/options.hpp"
#include "core/support/deadline.hpp"
#include "emulator/emulator.hpp"
#include "harness/checks/table.hpp"
#include "harness/replay/recorded_rank.hpp"
#include "harness/replay/stand_ins.hpp"
#include "harness/replay/transcript_json.hpp"
#include "harness/run/report_builder.hpp"
#include "harness/state/settings.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// One performance. Each attempt is a run of the emulator of its own, so that it can begin and end
/// when the real one did. The judge hears them as one run, with the real faults for the stand-ins.
class RecordedJob final : private EventSink, private emulator::Controls {
 public:
  RecordedJob(const Options& real, const Script& script, const RunHooks& hooks)
      : real_(&real), script_(&script), hooks_(&hooks), builder_(real, nullptr, hooks.watchers) {}

  Outcome perform() && {
    const Program program = [this](Rank&) { act(*RankContext::current(), *attempt_, stuck_); };
    if (hooks_->controls != nullptr) *hooks_->controls = this;
    for (const Script::Attempt& attempt : script_->attempts) {
      owes_a_restart_ = attempt_ != nullptr;
      attempt_ = &attempt;
      earlier_faults_ = faults_;
      stuck_ = 0;
      emulator::run(stand_in_options(attempt, *real_), 0, program, *this, {hooks_->pulse, &world_});
    }
    if (hooks_->controls != nullptr) *hooks_->controls = nullptr;
    Outcome outcome = std::move(builder_).conclude();
    outcome.report.backend = Backend::emulator;
    return outcome;
  }

 private:
  const RankContext* context_of(int rank) override { return world_->context_of(rank); }
  const store::Service& launcher_store() const override { return world_->launcher_store(); }

  void observe(const Event& event) override {
    // The emulator's own ports and keys are no evidence on the real ones.
    if (event.as<PortUsed>() != nullptr || event.as<StoreServed>() != nullptr) return;
    if (std::exchange(owes_a_restart_, false)) pass_on({no_rank, attempt_->start, JobRestarted{}});
    if (const auto* fired = event.as<FaultFired>()) {
      pass_on_strike(*attempt_->strikes[fired->origin], event.time);
    } else if (const auto* lost = event.as<RankLost>()) {
      pass_on({event.rank, event.time, RankLost{earlier_faults_ + lost->fault}});
    } else if (event.as<RunStopped>() == nullptr) {
      pass_on(event);
    } else if (attempt_->cut == nullptr) {
      // Otherwise the ranks have only come to the end of the record.
      if (stuck_ > 0) pass_on(event);
    } else if (const auto* stopped = attempt_->cut->as<RunStopped>()) {
      pass_on({no_rank, attempt_->cut->time, *stopped});
    }
  }

  void pass_on_strike(const Step& each, Duration time) {
    const step::Strike& strike = *each.as<step::Strike>();
    const Fault fault = strike.fault ? real_->faults[*strike.fault] : Fault::crash(each.rank, {});
    ++faults_;
    pass_on(
        {no_rank, time,
         FaultFired{&fault, strike.fault.value_or(SIZE_MAX),
                    after(each.time, fault.terms().duration.value_or(never)), strike.accident}});
  }

  // Each attempt's clock starts at 0, where its ranks start up.
  void pass_on(Event event) {
    event.time = time_ = std::max(time_, event.time);
    builder_.observe(event);
  }

  const Options* real_;
  const Script* script_;
  const RunHooks* hooks_;
  ReportBuilder builder_;
  const Script::Attempt* attempt_ = nullptr;
  emulator::Controls* world_ = nullptr;
  Duration time_{};
  std::size_t faults_ = 0;
  std::size_t earlier_faults_ = 0;
  int stuck_ = 0;
  /// It is told with the next attempt's first event, since there are no controls in between.
  bool owes_a_restart_ = false;
};

}  // namespace

Performance reenactment_of(const Options& real_options, const Json& transcript) {
  Options options = real_options;
  // The backend picks the checks, and a transcript has only what those of a real one need.
  if (!is_real(options)) options.backend = Backend::tcp;
  validate(options);
  validate_kinds(options);
  const auto script =
      std::make_shared<const Script>(Script::of(transcript_from_json(transcript), options));
  return [options, script](const RunHooks& hooks) {
    return RecordedJob(options, *script, hooks).perform();
  };
}

}  // namespace ranksim::harness
