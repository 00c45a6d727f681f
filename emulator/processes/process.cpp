#include "emulator/processes/process.hpp"

#include <fmt/core.h>

#include <cstring>
#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"
#include "core/support/hash.hpp"
#include "core/support/pool.hpp"
#include "core/support/random_streams.hpp"
#include "core/support/text.hpp"
#include "emulator/network/connection.hpp"
#include "emulator/network/listener.hpp"

namespace ranksim::emulator {
namespace {

using detail::RankContext;
using detail::Subsystem;

Random attempt_stream(const detail::Job& job, Subsystem subsystem, int rank) {
  const std::uint64_t seed =
      job.attempt == 0 ? job.seed : detail::hash_fields(job.seed, job.attempt);
  return random_stream(seed, subsystem, rank);
}

class VirtualTimer final : public detail::Timer, public detail::Pooled {
 public:
  VirtualTimer(Scheduler& scheduler, Callback on_expiry, Hold& hold)
      : task_(scheduler, on_expiry, &hold) {}
  void set(Duration time) override { task_.run_at(time); }

 private:
  Task task_;
};

}  // namespace

Process::Process(Simulation& simulation, int rank, Duration delay)
    : Platform(&simulation.network->scheduler().now()),
      simulation_(&simulation),
      node_(&simulation.network->node(rank)),
      random_(attempt_stream(simulation.job, Subsystem::platform, rank)),
      context_(simulation.job, rank, *this),
      resume_task_(simulation.network->scheduler(), Callback::to<&Process::resume>(this),
                   &node_->hold),
      kill_task_(simulation.network->scheduler(), Callback::to<&Process::kill>(this)),
      runner_(simulation.network->priorities(), resume_task_) {
  RANKSIM_ASSERT(node_->rank == rank);
  fiber_.emplace(simulation.stacks->stack(rank), Callback::to<&Process::run_program>(this));
  resume_task_.set_leads(simulation.stacks->stack(rank).last(512).data(), fiber_->state());
  ++simulation.ranks_running;
  const auto skew_max =
      static_cast<std::uint64_t>(simulation.network->cluster().start_skew.count());
  const Duration skew(attempt_stream(simulation.job, Subsystem::start, rank).below(skew_max));
  resume_task_.run_at(context_.deadline_in(detail::after(skew, delay)));
}

Process::~Process() {
  if (!fiber_) return;
  is_parked_ = false;
  context_.abandon();
  fiber_.reset();
}

void Process::give_up_on() {
  RANKSIM_ASSERT(!counts_as_running_ || simulation_->ranks_running > 0);
  if (std::exchange(counts_as_running_, false)) --simulation_->ranks_running;
}

void Process::end() {
  has_ended_ = true;
  give_up_on();
}

void Process::crash() {
  has_ended_ = holds_its_node_ = true;
  node_->hold.acquire();
  kill_task_.run_now();
  simulation_->on_failure();
}

void Process::die_of(std::string_view accident) {
  Network& network = *simulation_->network;
  const Fault stand_in = Fault::crash(node_->rank, {});
  network.emit(node_->rank,
               detail::RankLost{network.announce({&stand_in, SIZE_MAX, detail::never, accident})});
  crash();
}

void Process::perish(std::string_view accident) {
  die_of(accident);
  park(detail::never);
}

[[gnu::noinline]] void Process::suffer(const Mishap& mishap) {
  switch (mishap.kind) {
    case Mishap::Kind::exit: die_of(fmt::format("exited with status {}", mishap.number)); break;
    case Mishap::Kind::signal:
      die_of(fmt::format("was killed by SIG{}", sigabbrev_np(mishap.number)));
      break;
    case Mishap::Kind::overflow:
      die_of(fmt::format("had a stack overflow: it has {} KiB, which stack_size sets",
                         simulation_->stacks->stack(node_->rank).size() / 1024));
      break;
    case Mishap::Kind::spin: simulation_->spinner = node_->rank; break;
  }
  kill();
  simulation_->catcher->recover();
}

void Process::kill() {
  if (!fiber_) return;
  end();
  is_parked_ = false;
  node_->is_dying = true;
  context_.abandon();
  node_->is_dying = false;
  fiber_.reset();
  simulation_->stacks->free_pages(node_->rank);
  if (std::exchange(holds_its_node_, false)) node_->hold.release();
}

// This and `park` are flat, since the processor mispredicts each return after a switch of fibers.
[[gnu::flatten]] void Process::resume() {
  if (!fiber_ || runner_.must_wait(node_->rank)) return;
  is_parked_ = false;
  RANKSIM_ASSERT(!node_->hold.is_held());
  simulation_->catcher->enter(node_->rank, &*fiber_);
  RankContext::set_current(&context_);
  fiber_->resume();
  RankContext::set_current(nullptr);
  if (const std::optional<Mishap> mishap = simulation_->catcher->leave()) {
    suffer(*mishap);
  } else if (fiber_->finished()) {
    fiber_.reset();
    simulation_->stacks->give_back(node_->rank);
    end();
    if (context_.has_thrown()) simulation_->on_failure();
  }
}

[[gnu::flatten]] void Process::park(Duration deadline) {
  RANKSIM_ASSERT(fiber_ && RankContext::current() == &context_);
  if (deadline == detail::never) {
    resume_task_.cancel();
  } else {
    resume_task_.run_at(deadline);
  }
  is_parked_ = true;
  fiber_->suspend();
}

void Process::unpark() {
  RANKSIM_ASSERT(!is_parked_ || fiber_.has_value());
  if (!is_parked_) return;
  if (simulation_->network->scheduler().outgrows_the_cache()) fiber_->prefetch();
  resume_task_.run_now();
}

std::string Process::host_name() const { return simulation_->network->host_name(node_->host); }

int Process::rank_at(const Address& address) const {
  Network& network = *simulation_->network;
  const std::optional<int> host = network.resolve(address.host, node_->host);
  const TcpListener* const listener =
      host ? network.host(*host).listener_at(address.port) : nullptr;
  return listener == nullptr ? detail::no_rank : listener->node().rank;
}

std::unique_ptr<detail::RawListener> Process::listen(int port, int backlog) {
  if (simulation_->before_listening) simulation_->before_listening();
  return std::make_unique<TcpListener>(*simulation_->network, *node_, port, backlog);
}

std::unique_ptr<detail::RawSocket> Process::connect(const Address& address) {
  Network& network = *simulation_->network;
  const std::optional<int> host = network.resolve(address.host, node_->host);
  if (!host) {
    throw NetworkError("connecting: there is no host " + detail::quote(address.host) +
                       "; net().host() gives a rank's own, such as " + host_name());
  }
  return Connection::dial(network, *node_, {*host, address.port});
}

std::unique_ptr<detail::Timer> Process::make_timer(Callback on_expiry) {
  return std::make_unique<VirtualTimer>(simulation_->network->scheduler(), on_expiry, node_->hold);
}

}  // namespace ranksim::emulator
