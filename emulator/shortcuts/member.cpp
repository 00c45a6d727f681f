#include "emulator/shortcuts/member.hpp"

#include "core/platform/fault_hooks.hpp"
#include "emulator/network/listener.hpp"
#include "emulator/shortcuts/gathering.hpp"

namespace ranksim::emulator {

LazyConnector::LazyConnector(Shortcuts& shortcuts, detail::RankContext& context)
    : shortcuts_(&shortcuts), context_(&context), rank_(context.rank()) {
  shortcuts.office().publish(context.rank(), Callback::to<&LazyConnector::listen>(this));
}

LazyConnector::~LazyConnector() { shortcuts_->note_end(rank_); }

void LazyConnector::listen() {
  Network& network = shortcuts_->network();
  auto listener = std::make_unique<TcpListener>(network, network.node(context_->rank()), 0,
                                                network.cluster().backlog);
  listener->watch(Callback::to<&LazyConnector::on_connection>(this));
  shortcuts_->office().set_port(context_->rank(), listener->port());
  listener_ = std::move(listener);
}

const std::shared_ptr<detail::Connector>& LazyConnector::get() {
  if (!connector_) {
    if (!listener_) listen();
    connector_ = std::allocate_shared<detail::Connector>(
        detail::PoolAllocator<detail::Connector>(), context_->platform(), context_->rank(),
        std::move(listener_), shortcuts_->office().open_book(context_->rank()));
    connector_->accept_connections();
  }
  return connector_;
}

Member::Member(Shortcuts& shortcuts, const detail::GroupLayout& layout,
               std::shared_ptr<LazyConnector> connector)
    : shortcuts_(&shortcuts),
      layout_(&layout),
      node_(&shortcuts.network().node(connector->context().rank())),
      connector_(std::move(connector)),
      gathering_(shortcuts.gathering_of(layout)),
      finish_task_(shortcuts.network().scheduler(), Callback::to<&Member::finish>(this),
                   &node_->hold) {
  gathering_->seat(*this);
}

Member::~Member() { gathering_->unseat(layout_->rank, node_->is_dying); }

std::unique_ptr<detail::Communicator> Member::make_child(const detail::GroupLayout& layout) {
  return std::make_unique<Member>(*shortcuts_, layout, connector_);
}

detail::SocketCommunicator& Member::sockets() {
  if (!sockets_) {
    sockets_ = detail::SocketCommunicator::make(connector_->context().platform(), shortcuts_->job(),
                                                *layout_, connector_->get(), this);
  }
  return *sockets_;
}

bool Member::is_undisturbed(const detail::Operation& operation) const {
  const detail::FaultHooks* const faults = shortcuts_->job().faults;
  return operation.is_alone &&
         (faults == nullptr || !faults->awaits_call(operation.calls.front().ordinal));
}

Duration Member::next_strike() const {
  const detail::FaultHooks* const faults = shortcuts_->job().faults;
  return faults == nullptr ? detail::never : faults->next_strike(node_->rank);
}

void Member::start(detail::Operation& operation) {
  RANKSIM_ASSERT(operation_ == nullptr);
  const bool is_calm = is_undisturbed(operation) && gathering_->is_seated(layout_->rank);
  if (is_calm) {
    // Nothing changes the inputs from here on, and they are likely to be in the cache now.
    operation.begun_at = shortcuts_->network().now();
    operation.on_start();
    if (const detail::Call& call = operation.calls.front(); call.has_data())
      operation.data_observer->before_data(call);
  }
  if (is_calm && gathering_->admits(operation)) {
    carry_on(operation);
  } else {
    gathering_->note_by_sockets(operation);
    sockets().start(operation);
  }
}

bool Member::begins_quietly(const detail::Operation& operation) {
  const detail::FaultHooks* const faults = shortcuts_->job().faults;
  return is_undisturbed(operation) && (faults == nullptr || !faults->may_change_inputs()) &&
         gathering_->is_seated(layout_->rank) && gathering_->admits(operation);
}

void Member::carry_on(detail::Operation& operation) {
  RANKSIM_ASSERT(operation_ == nullptr && operation.begun_at);
  operation_ = &operation;
  finish_task_.set_leads(&operation, operation.calls.data());
  gathering_->arrive(*this);
}

void Member::finish() {
  detail::Operation& operation = *std::exchange(operation_, nullptr);
  if (operation.on_success) {
    operation.on_success();
    return;
  }
  const detail::Call& call = operation.calls.front();
  if (call.has_data()) operation.data_observer->after_data(call);
  operation.on_finish();
}

void Member::turn_back() {
  finish_task_.cancel();
  Network& network = shortcuts_->network();
  const Duration begun_at = operation_->begun_at.value_or(network.now());
  network.let_catch_up(*node_, begun_at + network.cluster().call_overhead);
  sockets().start(*std::exchange(operation_, nullptr));
}

void Member::note_deadline(const detail::Operation& operation) {
  RANKSIM_ASSERT(&operation != operation_);
  sockets_->note_deadline(operation);
}

void Member::note_release(const detail::Operation& operation) { sockets_->note_release(operation); }

void Member::abort() {
  if (operation_ != nullptr) turn_back();
  sockets().abort();
}

bool Member::takes(const detail::Collective& call, const detail::Operation& operation) {
  const bool may_be_struck = next_strike() != detail::never && next_strike() <= operation.deadline;
  return gathering_->delivers(call, is_undisturbed(operation) && !may_be_struck);
}

std::unique_ptr<detail::RawSocket> Member::standing_connection(int peer) {
  return gathering_->standing_connection(*this, peer);
}

void Member::note_hang_up() { gathering_->note_hang_up(layout_->rank); }

}  // namespace ranksim::emulator
