#include "emulator/emulator.hpp"

#include <algorithm>
#include <cfenv>
#include <ranksim/errors.hpp>

#include "core/model/options.hpp"
#include "core/support/random_streams.hpp"
#include "emulator/faults/injector.hpp"
#include "emulator/faults/survey.hpp"
#include "emulator/processes/launcher.hpp"

namespace ranksim::emulator {
namespace {

using detail::RunStopped;

/// The timeout that the event shows the program to use, if any.
Duration timeout_in(const detail::Event& event) {
  using Reason = detail::WaitBegan::Reason;
  if (const auto* issued = event.as<detail::CallIssued>()) return issued->timeout;
  const auto* wait = event.as<detail::WaitBegan>();
  const bool has_one =
      wait != nullptr && (wait->reason == Reason::store || wait->reason == Reason::socket);
  return has_one ? wait->deadline - event.time : no_timeout;
}

/// Counts events for the budget, and keeps those of the clean-up out of the run.
class EventGate final : public detail::EventSink {
 public:
  EventGate(detail::EventSink* sink, detail::EventSink* pulse) : sink_(sink), pulse_(pulse) {}

  void observe(const detail::Event& event) override {
    ++count_;
    if (priorities_ == nullptr && pulse_ == nullptr && sink_ != nullptr) {
      sink_->observe(event);
    } else {
      tell_all(event);
    }
  }
  void observe_burst(const detail::Burst& burst, detail::Burst::Phase phase,
                     Duration time) override {
    if (priorities_ != nullptr || sink_ == nullptr) {
      tell_all(burst, phase, time);
      return;
    }
    burst.for_each(phase, [this](const auto&) { ++count_; });
    if (pulse_ != nullptr) pulse_->observe_burst(burst, phase, time);
    sink_->observe_burst(burst, phase, time);
  }
  void hear(const detail::Remark& remark) override {
    if (sink_ != nullptr) sink_->hear(remark);
  }
  const std::uint64_t& count() const { return count_; }
  void inform(Priorities* priorities) { priorities_ = priorities; }
  void close() {
    sink_ = pulse_ = nullptr;
    priorities_ = nullptr;
  }

 private:
  /// Apart, so that the usual way through `observe` needs no frame.
  [[gnu::noinline]] void tell_all(const detail::Event& event) {
    if (priorities_ != nullptr) {
      priorities_->respect(timeout_in(event));
      priorities_->observe(event);
    }
    if (pulse_ != nullptr) pulse_->observe(event);
    if (sink_ != nullptr) sink_->observe(event);
  }

  [[gnu::noinline]] void tell_all(const detail::Burst& burst, detail::Burst::Phase phase,
                                  Duration time) {
    EventSink::observe_burst(burst, phase, time);
  }

  detail::EventSink* sink_;
  detail::EventSink* pulse_;
  Priorities* priorities_ = nullptr;
  std::uint64_t count_ = 0;
};

/// Linking with -ffast-math makes a whole process flush subnormals to zero, which NCCL does not.
class StandardFloatingPoint {
 public:
  StandardFloatingPoint() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardFloatingPoint(const StandardFloatingPoint&) = delete;
  StandardFloatingPoint& operator=(const StandardFloatingPoint&) = delete;
  ~StandardFloatingPoint() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

/// The machines of one run, and all that happens on them.
class World final : public Controls {
 public:
  /// `events` may be null.
  World(const Options& options, std::uint64_t seed, const detail::Program& program,
        detail::EventSink* events, const Probes& probes)
      : gate(events, probes.pulse),
        scheduler(random_stream(seed, detail::Subsystem::schedule, detail::no_rank)),
        network(options, seed, scheduler, gate),
        launcher(options, seed, program, network, gate,
                 {detail::patience_of(options), &gate.count(), probes.interruption}),
        options_(&options),
        interruption_(probes.interruption) {
    gate.inform(network.priorities());
    if (probes.pulse != nullptr) probes.pulse->begin(options.ranks);
  }

  const detail::RankContext* context_of(int rank) override {
    const Process* const process = launcher.running(rank);
    return process == nullptr ? nullptr : &process->context();
  }
  const detail::store::Service& launcher_store() const override { return launcher.store(); }

  /// `injector` may be null.
  [[gnu::flatten]] void run_until_over(Injector* injector) {
    const std::uint64_t event_budget = detail::event_budget(*options_);
    Priorities* const priorities = network.priorities();
    while ((!launcher.is_over() || launcher.spinner() != detail::no_rank) && !launcher.refusal()) {
      if (priorities != nullptr) priorities->arbitrate();
      if (const auto reason = reason_to_stop(event_budget)) {
        network.emit(detail::no_rank, RunStopped{*reason, launcher.spinner()});
        gate.close();
        return;
      }
      const std::uint64_t events_before = gate.count();
      scheduler.run_next();
      silent_tasks_ = gate.count() == events_before ? silent_tasks_ + 1 : 0;
      if (injector != nullptr) injector->after_events(gate.count());
    }
    if (priorities != nullptr) priorities->finish();
    gate.close();
  }

  EventGate gate;
  Scheduler scheduler;
  Network network;
  Launcher launcher;

 private:
  std::optional<RunStopped::Reason> reason_to_stop(std::uint64_t event_budget) {
    const bool is_spinning = launcher.spinner() != detail::no_rank;
    // Just after an event, where a limit on the events would stop it too, so that it replays.
    const bool may_stop = silent_tasks_ == 0 || silent_tasks_ > silent_tasks_max || is_spinning;
    if (may_stop && interruption_ != nullptr && *interruption_ != 0)
      return RunStopped::Reason::interrupted;
    if (is_spinning) return RunStopped::Reason::spinning;
    const Duration next_time = scheduler.next_time();
    if (next_time == detail::never) return RunStopped::Reason::nothing_can_move;
    if (next_time > options_->limits.time) return RunStopped::Reason::time_limit;
    if (gate.count() >= event_budget || silent_tasks_ > std::max(event_budget, silent_tasks_max))
      return RunStopped::Reason::event_limit;
    return std::nullopt;
  }

  static constexpr std::uint64_t silent_tasks_max = 10'000'000;

  const Options* options_;
  const std::atomic<int>* interruption_;
  /// Since the last event. They count too, so that no loop of the emulator's escapes the budget.
  std::uint64_t silent_tasks_ = 0;
};

std::vector<PlannedFault> plan_faults(const Options& options, std::uint64_t seed,
                                      const detail::Program& program, const Probes& probes) {
  if (std::ranges::count(options.faults, Fault::Kind::random, &Fault::kind) == 0) {
    std::vector<PlannedFault> plan;
    plan.reserve(options.faults.size());
    for (const Fault& fault : options.faults) plan.push_back({fault, plan.size()});
    return plan;
  }
  World world(options, seed, program, nullptr, probes);
  Survey survey(options, seed, world.scheduler);
  world.launcher.launch(&survey, {});
  world.run_until_over(nullptr);
  return survey.plan();
}

/// Returns why the run was given up, if it was.
std::optional<std::string> run_planned(const Options& options, std::uint64_t seed,
                                       const detail::Program& program, detail::EventSink& events,
                                       const Probes& probes,
                                       const std::vector<PlannedFault>& plan) {
  World world(options, seed, program, &events, probes);
  if (probes.controls != nullptr) *probes.controls = &world;
  const auto spares_packets = [](const PlannedFault& each) { return Shortcuts::suit(each.fault); };
  if (Shortcuts::suit(options, world.network) && std::ranges::all_of(plan, spares_packets))
    world.launcher.allow_shortcuts();
  if (plan.empty()) {
    world.launcher.launch(nullptr, {});
    world.run_until_over(nullptr);
  } else {
    Injector injector(plan, options, seed, world.network, world.launcher);
    world.run_until_over(&injector);
  }
  if (probes.controls != nullptr) *probes.controls = nullptr;
  return world.launcher.refusal();
}

}  // namespace

void leave_mishaps_alone() { MishapCatcher::stand_down(); }
void hurry() { MishapCatcher::hurry(); }

void run(const Options& options, std::uint64_t seed, const detail::Program& program,
         detail::EventSink& events, const Probes& probes) {
  const StandardFloatingPoint floating_point;
  const std::vector<PlannedFault> plan = plan_faults(options, seed, program, probes);
  if (const auto refusal = run_planned(options, seed, program, events, probes, plan))
    throw UsageError(*refusal);
}

std::vector<Fault> pick_faults(const Options& options, std::uint64_t seed,
                               const detail::Program& program, const Probes& probes) {
  const StandardFloatingPoint floating_point;
  std::vector<Fault> faults;
  for (PlannedFault& planned : plan_faults(options, seed, program, probes))
    faults.push_back(std::move(planned.fault));
  return faults;
}

}  // namespace ranksim::emulator
