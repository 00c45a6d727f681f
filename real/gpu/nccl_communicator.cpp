#include <fmt/core.h>

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/algorithms/assignment.hpp"
#include "core/engine/data_news.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/support/text.hpp"
#include "real/gpu/connections.hpp"
#include "real/gpu/nccl_rank.hpp"

namespace ranksim::real {
namespace {

using namespace detail;
using namespace std::chrono_literals;

/// An operation, on its way through the group's stream.
struct Flight {
  Operation* operation;
  /// The operation's, unless NCCL's connecting has put it off.
  Duration deadline;
  /// Null once the group has failed, when its abort is watched instead.
  std::unique_ptr<Watchdog::Watch> watch{};
  NcclCalls plan{};
  /// It marks the place of the call in the tensors' stream, and then its end in the group's.
  CUevent event = nullptr;
  std::size_t stages_launched = 0;
  bool is_on_stream = false;
  /// Why NCCL was not given it, if so. All members refuse it alike, so the group goes on.
  std::string refusal{};
  /// Whether it has come to the front of the queue, and no stream holds it.
  bool has_started = false;
  bool has_told_of_data = false;
};

Failure timeout_of(const Operation& operation) {
  return {ErrorKind::timeout, "timed out after " + format_duration(operation.timeout)};
}

/// Puts operations on the group's stream as soon as NCCL takes them, and polls for their ends.
class NcclCommunicator final : public Communicator, private NcclRank::Polled {
 public:
  NcclCommunicator(NcclRank& rank, const GroupLayout& group)
      : rank_(&rank),
        group_(&group),
        comm_(std::make_unique<NcclComm>(rank, group)),
        connections_(rank.notes, group) {
    rank.add(*this);
  }

  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() override {
    if (!flights_.empty()) comm_->give_up(is_busy());
    rank_->remove(*this, std::move(comm_));
  }

  bool is_set_up() const { return comm_->has_begun() || failure_; }

  void start(Operation& operation) override {
    Flight& flight = flights_.emplace_back(Flight{&operation, operation.deadline});
    if (unlaunched_ == flights_.end()) --unlaunched_;
    earliest_deadline_ = std::min(earliest_deadline_, operation.deadline);
    rank_->note_progress();
    if (failure_) return;
    flight.watch = std::make_unique<Watchdog::Watch>(rank_->watchdog, flight.deadline,
                                                     "a call is past its timeout");
    comm_->pact().standing_of(operation);  // So that the store has answered when the call ends.
    const std::optional<Failure> failure = failure_of([&] {
      flight.plan = NcclCalls::of(operation, *group_, *rank_->job->options, *rank_->gpu);
      connections_.note_issued(flight.plan);
      flight.event = rank_->take_event();
      record(flight.event, rank_->gpu->host_stream());
      // A peer could be through with it before the next poll here.
      if (flights_.size() == 1 && !operation.is_held) tell_of_data(flight);
      launch_waiting();
    });
    if (failure) fail(*failure);
  }

  void hurry(const Operation& operation) override {
    rank_->spin_until(
        [&] { return std::ranges::count(flights_, &operation, &Flight::operation) == 0; });
  }

  void note_release(const Operation&) override { rank_->note_progress(); }
  void abort() override { fail({ErrorKind::backend, "the group was aborted"}); }

  std::unique_ptr<Communicator> make_child(const GroupLayout& layout) override {
    return std::make_unique<NcclCommunicator>(*rank_, layout);
  }

 private:
  template <class Action>
  static std::optional<Failure> failure_of(Action action) {
    try {
      action();
      return std::nullopt;
    } catch (const std::bad_alloc&) {
      return Failure{ErrorKind::backend, "out of GPU memory"};
    } catch (const CommError&) {
      return Failure::current();
    }
  }

  bool poll() override {
    if (!failure_ && (!flights_.empty() || !comm_->has_begun())) {
      const bool was_set_up = comm_->has_begun();
      std::optional<Failure> failure = failure_of([&] {
        note_start();
        launch_waiting();
        finish_landed();
      });
      if (!failure) failure = overdue();
      if (failure) fail(*failure);
      if (!was_set_up && is_set_up()) rank_->platform->unpark();
    }
    if (failure_) return !report_failure();
    return !flights_.empty() || !is_set_up();
  }

  bool is_busy() const {
    return std::ranges::any_of(flights_,
                               [](const Flight& each) { return each.stages_launched > 0; });
  }

  void record(CUevent event, CUstream stream) const {
    const CudaLibrary& cuda = rank_->gpu->cuda();
    cuda.check(cuda.cuEventRecord(event, stream), "recording an event");
  }

  static void tell_of_data(Flight& flight) {
    if (!std::exchange(flight.has_told_of_data, true)) tell_of_start(*flight.operation);
  }

  void note_start() {
    if (flights_.empty()) return;
    Flight& flight = flights_.front();
    if (flight.operation->is_held || std::exchange(flight.has_started, true)) return;
    flight.operation->on_start();
    tell_of_data(flight);
  }

  void wait_for_streams(const Flight& flight) const {
    if (!flight.operation->order) return;
    for (const DeviceMark& mark : flight.operation->order->after)
      rank_->gpu->wait(comm_->stream(), *mark);
  }

  /// Lets the program's streams wait for it. One that NCCL was never given orders them all the
  /// same.
  void hand_to_streams(const Flight& flight) const {
    DeviceOrder* const order = flight.operation->order.get();
    if (order == nullptr || std::exchange(order->is_queued, true)) return;
    rank_->platform->unpark();
    if (flight.stages_launched == 0) wait_for_streams(flight);
    order->end = rank_->gpu->record(comm_->stream());
  }

  void launch_waiting() {
    while (comm_->is_ready()) {
      if (connections_.note_ready()) restart_timeouts();
      if (unlaunched_ == flights_.end() || !advance(*unlaunched_)) return;
      if (unlaunched_->is_on_stream || !unlaunched_->refusal.empty()) ++unlaunched_;
      rank_->note_progress();
    }
  }

  /// False if it has to wait.
  bool advance(Flight& flight) {
    if (flight.stages_launched == 0) {
      if (rank_->aborts.holds_launches(rank_->platform->now())) return false;
      std::optional<std::string> objection = comm_->fp8().objection_to(flight.plan);
      if (!objection) return false;
      flight.refusal = *std::move(objection);
    }
    if (flight.refusal.empty()) launch_step(flight);
    if (flight.is_on_stream || !flight.refusal.empty()) hand_to_streams(flight);
    return true;
  }

  /// What follows the last stage must wait until NCCL has put that on the stream.
  void launch_step(Flight& flight) {
    const Gpu& gpu = *rank_->gpu;
    CUstream stream = comm_->stream();
    const auto copy = [&](const std::vector<Copy>& copies) {
      for (const Copy& each : copies) gpu.copy(each.target, each.source, each.bytes, stream);
    };
    if (flight.stages_launched == 0) {
      gpu.cuda().check(gpu.cuda().cuStreamWaitEvent(stream, flight.event, 0), "ordering streams");
      wait_for_streams(flight);
    } else {
      const Stage& last = flight.plan.stages[flight.stages_launched - 1];
      copy(last.after);
      for (const RescaleTask& task : last.rescalings) gpu.launch(task, task.count, stream);
    }
    if (flight.stages_launched == flight.plan.stages.size()) {
      record(flight.event, stream);
      flight.is_on_stream = true;
      return;
    }
    const Stage& stage = flight.plan.stages[flight.stages_launched++];
    copy(stage.before);
    connections_.note_launched(stage);
    comm_->launch(stage.primitives);
    if (FaultHooks* const faults = rank_->job->faults)
      faults->in_call(rank_->world_rank, flight.operation->calls.front().ordinal);
  }

  bool has_landed(const Flight& flight) {
    if (!flight.is_on_stream || !flight.has_started) return false;
    const CudaLibrary& cuda = rank_->gpu->cuda();
    const CUresult progress = cuda.cuEventQuery(flight.event);
    if (progress == CUDA_ERROR_NOT_READY) return false;
    cuda.check(progress, "carrying out a call");
    // A kernel that has given up, here or on a peer, looks finished too.
    comm_->is_ready();
    return comm_->pact().standing_of(*flight.operation).is_trusted;
  }

  void finish_landed() {
    while (!flights_.empty()) {
      const Flight& flight = flights_.front();
      if (!flight.refusal.empty()) {
        flight.operation->failure = Failure{ErrorKind::usage, flight.refusal};
      } else if (!has_landed(flight)) {
        return;
      } else if (flight.plan.wishes != nullptr) {
        flight.operation->new_group = own_group(flight.plan.wishes);
      } else {
        tell_of_success(*flight.operation);
      }
      finish_front();
      note_start();
      rank_->note_progress();
    }
  }

  std::optional<GroupLayout> own_group(const std::byte* gathered) const {
    std::vector<SplitWish> wishes(static_cast<std::size_t>(group_->size()));
    const std::span bytes = std::as_writable_bytes(std::span(wishes));
    rank_->gpu->download(bytes.data(), gathered, std::ssize(bytes), rank_->side_stream.get());
    Assignment all(nullptr);
    all.decide(wishes, group_->members, rank_->job->options->cluster.ranks_per_host);
    return all.layout_of(static_cast<std::size_t>(group_->rank));
  }

  void set_deadline(Flight& flight, Duration deadline) {
    flight.deadline = deadline;
    flight.watch->move_to(deadline);
    earliest_deadline_ = std::min(earliest_deadline_, deadline);
  }

  void restart_timeouts() {
    const Duration now = rank_->platform->now();
    for (Flight& flight : flights_) set_deadline(flight, after(now, flight.operation->timeout));
  }

  std::optional<Failure> timed_out() {
    const Duration now = rank_->platform->now();
    if (now < earliest_deadline_) return std::nullopt;
    const Flight& urgent = *std::ranges::min_element(flights_, {}, &Flight::deadline);
    earliest_deadline_ = urgent.deadline;
    if (now < urgent.deadline) return std::nullopt;
    const std::optional<Duration> excused_until = connections_.excused_until();
    if (!excused_until) return std::nullopt;
    if (now >= *excused_until) return timeout_of(*urgent.operation);
    for (Flight& flight : flights_) set_deadline(flight, std::max(flight.deadline, *excused_until));
    return std::nullopt;
  }

  /// NCCL has no timeout, and over NVLink it never learns that a peer has given up.
  std::optional<Failure> overdue() {
    if (flights_.empty()) return std::nullopt;
    if (std::optional<Failure> timeout = timed_out()) return timeout;
    const std::optional<int> quitter =
        comm_->pact().standing_of(*flights_.front().operation).quitter;
    if (!quitter) return std::nullopt;
    const int world_rank = group_->members[*quitter];
    return Failure{ErrorKind::network,
                   fmt::format("rank {} has given up on the group", world_rank),
                   {},
                   world_rank};
  }

  void finish_front() {
    const Flight flight = std::move(flights_.front());
    if (unlaunched_ == flights_.begin()) ++unlaunched_;
    flights_.pop_front();
    if (flight.event != nullptr) rank_->give_back(flight.event);
    flight.operation->on_finish();
  }

  void fail(Failure failure) {
    if (failure_) return;
    // Ranks that wait for an absent one time out a moment apart. Each should get its own timeout,
    // and not the echo of the first.
    if (failure.kind == ErrorKind::network && !flights_.empty()) {
      const Flight& front = flights_.front();
      const Duration margin = std::min<Duration>(front.operation->timeout / 10, 1s);
      if (front.deadline - rank_->platform->now() <= margin) failure = timeout_of(*front.operation);
    }
    comm_->give_up(is_busy());
    for (Flight& flight : flights_) flight.watch.reset();
    failure_ = std::move(failure);
    struck_ = flights_.size();
    rank_->note_progress();
  }

  /// Whether the next kernel on the group's stream still waits for the program's streams.
  bool is_held_up() const {
    for (const Flight& flight : flights_) {
      const DeviceOrder* const order = flight.operation->order.get();
      if (flight.stages_launched == 0) continue;
      if (order != nullptr && !std::ranges::all_of(order->after, &DeviceEvent::has_passed))
        return true;
      if (!flight.is_on_stream || rank_->gpu->cuda().cuEventQuery(flight.event) != CUDA_SUCCESS)
        return false;
    }
    return false;
  }

  /// False while the GPU may still be using the calls' memory, or has yet to.
  bool report_failure() {
    if (!comm_->has_stopped()) {
      failure_of([&] {
        if (is_held_up()) comm_->excuse_delay();
      });
      return false;
    }
    while (!flights_.empty()) {
      failure_of([&] { hand_to_streams(flights_.front()); });
      Failure& failure = flights_.front().operation->failure.emplace(*failure_);
      if (struck_ == 0) failure.message = "the group failed earlier: " + failure.message;
      if (struck_ > 0) --struck_;
      finish_front();
    }
    return true;
  }

  NcclRank* rank_;
  const GroupLayout* group_;
  std::unique_ptr<NcclComm> comm_;
  Connections connections_;
  std::list<Flight> flights_;
  std::list<Flight>::iterator unlaunched_ = flights_.end();
  Duration earliest_deadline_ = never;
  std::optional<Failure> failure_;
  /// How many of the flights were there when it failed.
  std::size_t struck_ = 0;
};

}  // namespace

// Setting up takes seconds, which should not count against the timeout of the first call.
std::unique_ptr<Communicator> make_nccl_world(NcclRank& rank, RankContext& context,
                                              const GroupLayout& world) {
  const Duration deadline =
      context.deadline_in(std::max(context.options().timeout, Connections::allowance));
  const Watchdog::Watch watch(rank.watchdog, deadline, "the world has not been set up");
  auto communicator = std::make_unique<NcclCommunicator>(rank, world);
  const WaitScope wait(
      context,
      {.reason = WaitBegan::Reason::store, .site = {}, .what = "for NCCL to set the world up"});
  context.park_until(deadline, [&] { return communicator->is_set_up(); });
  return communicator;
}

}  // namespace ranksim::real
