#include "core/engine/socket_communicator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/engine/connector.hpp"
#include "core/engine/directory.hpp"
#include "core/net/blocking.hpp"
#include "core/store/connection.hpp"
#include "core/support/assert.hpp"
#include "core/support/pooled_containers.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {
namespace {

using namespace std::chrono_literals;

class LinkDriver final : public SocketCommunicator, public Pooled, private PeerLink::Owner {
 public:
  LinkDriver(Platform& platform, const Job& job, const GroupLayout& layout,
             std::shared_ptr<Connector> connector, Bypass* bypass)
      : platform_(&platform),
        job_(&job),
        layout_(&layout),
        connector_(std::move(connector)),
        bypass_(bypass),
        launch_timer_(platform.make_timer(Callback::to<&LinkDriver::advance>(this))),
        deadline_timer_(platform.make_timer(Callback::to<&LinkDriver::on_deadline>(this))) {}
  LinkDriver(const LinkDriver&) = delete;
  LinkDriver& operator=(const LinkDriver&) = delete;
  ~LinkDriver() override { close_links(); }

  void start(Operation& operation) override {
    RANKSIM_ASSERT(!operation.calls.empty() && !operation.failure);
    RANKSIM_ASSERT(operation.timeout > Duration::zero());
    queue_.push_back(&operation);
    note_release(operation);
    note_deadline(operation);
  }

  void note_release(const Operation& operation) override {
    if (&operation != queue_.front() || operation.is_held) return;
    launch_timer_->set(
        after(operation.begun_at.value_or(platform_->now()), platform_->pacing().launch));
  }

  void note_deadline(const Operation& operation) override {
    if (operation.deadline < watched_deadline_) watch_deadline(operation.deadline);
  }

  void abort() override { fail({ErrorKind::backend, "the group was aborted"}); }

  std::unique_ptr<Communicator> make_child(const GroupLayout& layout) override {
    return make(*platform_, *job_, layout, connector_, nullptr);
  }

  bool is_linked_to(int peer) const override { return links_.contains({peer, Lane::collective}); }

  void adopt(int peer, std::unique_ptr<RawSocket> socket) override {
    RANKSIM_ASSERT(!is_linked_to(peer) && !failure_ && !postponed_failure_);
    add_link(peer, Lane::collective).attach_greeted(std::move(socket));
  }

 private:
  void on_link_change(PeerLink& link) override {
    if (pump(link) && steps_) advance();
  }

  void advance() {
    if (failure_) {
      fail_queue({failure_->kind, "the group failed earlier: " + failure_->message});
      return;
    }
    try {
      while (!queue_.empty() && !postponed_failure_ && take_step()) {
      }
    } catch (const std::bad_alloc&) {
      fail({ErrorKind::backend, "out of memory"});
    }
  }

  /// False if nothing more can be done for now.
  bool take_step() {
    if (!steps_) {
      RANKSIM_ASSERT(!is_awaiting_ && unfinished_transfers_ == 0 && !queue_.front()->is_held);
      if (!queue_.front()->begun_at) queue_.front()->on_start();
      steps_.emplace(schedule(*queue_.front(), *layout_, *job_, bypass_));
    }
    if (is_awaiting_ && unfinished_transfers_ > 0) return false;
    is_awaiting_ = false;

    const Step* const step = steps_->next();
    if (step == nullptr) {
      RANKSIM_ASSERT(unfinished_transfers_ == 0);
      steps_.reset();
      finish_front();
      if (!queue_.empty()) note_release(*queue_.front());
      return false;
    }
    if (step->kind == Step::Kind::await) {
      is_awaiting_ = true;
      return true;
    }
    PeerLink& link = link_to(step->peer, step->lane);
    link.post(*step);
    ++unfinished_transfers_;
    return pump(link);
  }

  PeerLink& link_to(int peer, Lane lane) {
    RANKSIM_ASSERT(peer >= 0 && peer < layout_->size() && peer != layout_->rank);
    if (const auto found = links_.find({peer, lane}); found != links_.end()) return found->second;
    PeerLink& link = add_link(peer, lane);
    const bool may_stand = bypass_ != nullptr && lane == Lane::collective;
    if (auto standing = may_stand ? bypass_->standing_connection(peer) : nullptr) {
      link.attach_greeted(std::move(standing));
    } else {
      connector_->connect(link);
    }
    return link;
  }

  PeerLink& add_link(int peer, Lane lane) {
    PeerLink::Owner& owner = *this;
    const Members& members = layout_->members;
    return links_
        .try_emplace({peer, lane}, owner, layout_->id, members[layout_->rank], members[peer], lane,
                     job_->faults)
        .first->second;
  }

  /// False if the link has failed, and the group with it.
  bool pump(PeerLink& link) {
    unfinished_transfers_ -= link.pump();
    RANKSIM_ASSERT(unfinished_transfers_ >= 0);
    const std::optional<Failure>& failure = link.failure();
    if (!failure) return true;

    // Ranks that wait for an absent one time out a moment apart, and the first to do so hangs up
    // on its neighbours. They should get the timeout that they were about to, not its echo.
    const Operation& urgent = most_urgent();
    const Duration grace = std::min<Duration>(urgent.timeout / 10, 1s);
    if (failure->kind == ErrorKind::network && urgent.deadline - platform_->now() <= grace) {
      postponed_failure_ = timeout_of(urgent);
      if (bypass_ != nullptr) bypass_->note_hang_up();
      hang_up();
    } else {
      fail(*failure);
    }
    return false;
  }

  const Operation& most_urgent() const {
    RANKSIM_ASSERT(!queue_.empty());
    return **std::ranges::min_element(queue_, {}, &Operation::deadline);
  }

  void watch_deadline(Duration deadline) {
    watched_deadline_ = deadline;
    deadline_timer_->set(deadline);
  }

  // The timer is not moved as operations finish, which would take a search each time.
  void on_deadline() {
    const Operation& urgent = most_urgent();
    if (urgent.deadline > platform_->now()) {
      watch_deadline(urgent.deadline);
    } else {
      fail(postponed_failure_.value_or(timeout_of(urgent)));
    }
  }

  Failure timeout_of(const Operation& operation) const {
    std::vector<int> peers;
    for (const auto& [key, link] : links_) {
      if (link.is_busy()) peers.push_back(link.peer());
    }
    std::ranges::sort(peers);
    peers.erase(std::ranges::unique(peers).begin(), peers.end());
    return {ErrorKind::timeout,
            fmt::format("timed out after {}{}", format_duration(operation.timeout),
                        peers.empty() ? "" : ", in a transfer with " + format_ranks(peers))};
  }

  void finish_front() {
    RANKSIM_ASSERT(!queue_.empty());
    const Callback on_finish = queue_.front()->on_finish;
    queue_.pop_front();
    if (queue_.empty()) watch_deadline(never);
    on_finish();
  }

  void fail(Failure failure) {
    if (!failure_) failure_ = failure;
    if (bypass_ != nullptr) bypass_->note_hang_up();
    // Reported first, so that on a real network its echoes come after it.
    fail_queue(failure);
    hang_up();
  }

  void fail_queue(const Failure& failure) {
    while (!queue_.empty()) {
      queue_.front()->failure = failure;
      finish_front();
    }
  }

  /// This passes the failure on to the peers that are in a call with this rank. An idle link is
  /// closed in good order, so that its peer can still finish the calls that this rank has.
  void hang_up() {
    for (auto& [key, link] : links_) {
      if (link.is_busy()) link.reset_on_close();
    }
    close_links();
    RANKSIM_ASSERT(links_.empty());
    steps_.reset();
    connector_->turn_away(layout_->id);
  }

  void close_links() {
    while (!links_.empty()) {
      connector_->forget(links_.begin()->second);
      links_.erase(links_.begin());
    }
  }

  Platform* platform_;
  const Job* job_;
  const GroupLayout* layout_;
  std::shared_ptr<Connector> connector_;
  Bypass* bypass_;
  std::unique_ptr<Timer> launch_timer_;
  std::unique_ptr<Timer> deadline_timer_;
  Duration watched_deadline_ = never;

  pooled::List<Operation*> queue_;
  std::optional<Steps> steps_;  // Of the queue's front, once that has started.
  bool is_awaiting_ = false;
  int unfinished_transfers_ = 0;
  pooled::Map<std::pair<int, Lane>, PeerLink> links_;
  /// The group has hung up, and will fail with this at its deadline.
  std::optional<Failure> postponed_failure_;
  std::optional<Failure> failure_;
};

}  // namespace

std::unique_ptr<SocketCommunicator> SocketCommunicator::make(Platform& platform, const Job& job,
                                                             const GroupLayout& layout,
                                                             std::shared_ptr<Connector> connector,
                                                             Bypass* bypass) {
  return std::make_unique<LinkDriver>(platform, job, layout, std::move(connector), bypass);
}

std::unique_ptr<Communicator> join_world_over_sockets(RankContext& context,
                                                      const GroupLayout& world) {
  const Options& options = context.options();
  const Job& job = context.job();
  // Start-up has a timeout of its own, so that a short one for calls does not cut it off.
  const Duration timeout = std::max<Duration>(options.timeout, Directory::patience);
  const auto store =
      store::Connection::open(context, job.rendezvous, {.timeout = timeout, .site = {}});
  Platform& platform = context.platform();
  auto listener = open_listener(context, 0, options.cluster.backlog, {});
  auto directory = std::make_unique<Directory>(
      platform, store->release_socket(),
      Directory::Entry{job.internal_prefix(), context.rank(), listener->address()});
  auto connector =
      std::allocate_shared<Connector>(PoolAllocator<Connector>(), platform, context.rank(),
                                      std::move(listener), std::move(directory));
  return SocketCommunicator::make(platform, job, world, std::move(connector), nullptr);
}

}  // namespace ranksim::detail
