#include "emulator/emulator.hpp"

#include <cfenv>
#include <deque>

#include "core/engine/socket_communicator.hpp"
#include "core/group/shared_members.hpp"
#include "core/platform/device.hpp"
#include "core/rank/options.hpp"
#include "core/rank/random_streams.hpp"
#include "core/store/service.hpp"
#include "emulator/network/listener.hpp"
#include "emulator/process.hpp"

namespace ranksim::emulator {
namespace {

using detail::RunStopped;

/// torchrun's default.
constexpr int launcher_store_port = 29500;

/// Counts events for the budget, and keeps those of the clean-up out of the run.
class EventGate final : public detail::EventSink {
 public:
  explicit EventGate(detail::EventSink& sink) : sink_(&sink) {}

  void observe(const detail::Event& event) override {
    if (sink_ == nullptr) return;
    ++count_;
    sink_->observe(event);
  }
  std::uint64_t count() const { return count_; }
  void close() { sink_ = nullptr; }

 private:
  detail::EventSink* sink_;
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

/// Nothing if every rank has ended.
std::optional<RunStopped::Reason> run_until_over(const Simulation& simulation,
                                                 const EventGate& gate) {
  const Options& options = *simulation.job.options;
  const std::uint64_t event_budget = detail::event_budget(options);
  Scheduler& scheduler = simulation.network->scheduler();
  while (simulation.ranks_running > 0) {
    const Duration next_time = scheduler.next_time();
    if (next_time == detail::never) return RunStopped::Reason::nothing_can_move;
    if (next_time > options.limits.time) return RunStopped::Reason::time_limit;
    if (gate.count() >= event_budget) return RunStopped::Reason::event_limit;
    scheduler.run_next();
  }
  return std::nullopt;
}

}  // namespace

void run(const Options& options, std::uint64_t seed, const detail::Program& program,
         detail::EventSink& events) {
  const StandardFloatingPoint floating_point;
  EventGate gate(events);
  Scheduler scheduler(random_stream(seed, detail::Subsystem::schedule, detail::no_rank));
  Network network(options.ranks, options.cluster, seed, scheduler, gate);
  const StackSlab stacks(options.ranks, options.stack_size);
  CrashReporter crash_reporter(stacks);
  detail::store::Service launcher_store(std::make_unique<TcpListener>(
      network, network.node(detail::no_rank), launcher_store_port, options.cluster.backlog));

  detail::SharedMembers shared_members;
  Simulation simulation{.job = {.options = &options,
                                .backend = Backend::emulator,
                                .seed = seed,
                                .device = &detail::host_device(),
                                .events = &gate,
                                .rendezvous = launcher_store.address(),
                                .shared_members = &shared_members,
                                .join_world = detail::join_world_over_sockets},
                        .program = &program,
                        .network = &network,
                        .stacks = &stacks,
                        .crash_reporter = &crash_reporter};
  std::deque<Process> processes;
  for (int rank = 0; rank < options.ranks; ++rank) processes.emplace_back(simulation, rank);

  if (const auto reason = run_until_over(simulation, gate)) {
    network.emit(detail::no_rank, RunStopped{*reason});
  }
  gate.close();
}

}  // namespace ranksim::emulator
