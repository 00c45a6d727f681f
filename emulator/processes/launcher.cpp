#include "emulator/processes/launcher.hpp"

#include "core/engine/socket_communicator.hpp"
#include "core/platform/device.hpp"
#include "core/support/assert.hpp"
#include "emulator/network/listener.hpp"

namespace ranksim::emulator {
namespace {

using namespace std::chrono_literals;

// torchrun's defaults.
constexpr int store_port = 29500;
constexpr Duration monitor_interval = 100ms;

constexpr Duration restart_time = 1s;

}  // namespace

Launcher::Launcher(const Options& options, std::uint64_t seed, const detail::Program& program,
                   Network& network, detail::EventSink& events, Vigil vigil)
    : network_(&network),
      stacks_(options.ranks, options.stack_size),
      catcher_(stacks_, vigil),
      almanac_(Almanac::take(options)),
      store_(std::make_unique<TcpListener>(network, network.node(detail::no_rank), store_port,
                                           options.cluster.backlog),
             [&network](int rank, const detail::Event::Detail& detail) {
               network.emit(rank, detail);
             }),
      simulation_{.job = {.options = &options,
                          .backend = Backend::emulator,
                          .seed = seed,
                          .device = &detail::host_device(),
                          .events = &events,
                          .rendezvous = store_.address(),
                          .rank0_store_port = store_port,
                          .attempt = 0,
                          .faults = nullptr,
                          .shared_members = &shared_members_,
                          .join_world = detail::join_world_over_sockets,
                          .tensor_budget = std::make_shared<detail::TensorBudget>(options),
                          .planners = almanac_->planners(),
                          .ask_for_next_round = Callback::to<&Launcher::ask_for_next_round>(this)},
                  .program = &program,
                  .network = &network,
                  .stacks = &stacks_,
                  .catcher = &catcher_,
                  .on_failure = Callback::to<&Launcher::on_failure>(this)},
      restart_task_(network.scheduler(), {}) {}

Launcher::~Launcher() {
  // A rank may have been stopped in the middle of writing to it.
  if (!catcher_.has_saved_any()) Almanac::keep(std::move(almanac_));
}

void Launcher::launch(detail::FaultHooks* faults, Callback on_restart) {
  simulation_.job.faults = faults;
  on_restart_ = on_restart;
  start_processes();
}

void Launcher::allow_shortcuts() {
  takes_shortcuts_ = true;
  simulation_.job.join_world = [this](detail::RankContext& context,
                                      const detail::GroupLayout& world) {
    return shortcuts_->join_world(context, world);
  };
}

Process* Launcher::running(int rank) {
  if (rank >= std::ssize(processes_)) return nullptr;
  Process& process = processes_[static_cast<std::size_t>(rank)];
  return process.has_ended() ? nullptr : &process;
}

Endpoint Launcher::program_store() const {
  const bool is_external = simulation_.job.options->store == StoreHost::external;
  return {network_->node(is_external ? detail::no_rank : 0).host, store_port};
}

void Launcher::start_processes() {
  RANKSIM_ASSERT(processes_.empty() && simulation_.ranks_running == 0);
  if (takes_shortcuts_) {
    AddressOffice& office = shortcuts_.emplace(simulation_.job, *network_, *almanac_).office();
    simulation_.before_listening = Callback::to<&AddressOffice::pick_all_ports>(&office);
  }
  stacks_.take_all();
  for (int rank = 0; rank < simulation_.job.options->ranks; ++rank) {
    processes_.emplace_back(simulation_, rank,
                            shortcuts_ ? shortcuts_->office().draw_handshake(rank) : Duration());
  }
}

void Launcher::on_failure() {
  if (restarts_made_ == simulation_.job.options->restarts || restart_task_.is_scheduled()) return;
  ++restarts_made_;
  schedule_restart();
}

void Launcher::ask_for_next_round() {
  if (restart_task_.is_scheduled()) return;
  is_next_round_ = true;
  schedule_restart();
}

void Launcher::schedule_restart() {
  RANKSIM_ASSERT(!restart_task_.is_scheduled());
  RANKSIM_ASSERT(restarts_made_ <= simulation_.job.options->restarts);
  restart_task_.set_action(Callback::to<&Launcher::kill_processes>(this));
  restart_task_.run_at(detail::after(network_->now(), monitor_interval));
}

void Launcher::kill_processes() {
  for (Process& process : processes_) process.kill();
  processes_.clear();
  restart_task_.set_action(Callback::to<&Launcher::restart>(this));
  restart_task_.run_at(detail::after(network_->now(), restart_time));
}

void Launcher::restart() {
  ++simulation_.job.attempt;
  network_->emit(detail::no_rank, detail::JobRestarted{std::exchange(is_next_round_, false)});
  start_processes();
  if (on_restart_) on_restart_();
}

}  // namespace ranksim::emulator
