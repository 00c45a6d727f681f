#include <fmt/core.h>

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/algorithms/assignment.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/support/text.hpp"
#include "real/gpu/nccl_rank.hpp"

namespace ranksim::real {
namespace {

using namespace detail;
using namespace std::chrono_literals;

/// A call that has waited this long looks for a peer's notice of failure, as often.
constexpr Duration notice_interval = 250ms;

/// An operation, on its way through the group's stream.
struct Flight {
  Operation* operation;
  Plan plan{};
  /// It marks the place of the call in the tensors' stream, and then its end in the group's.
  CUevent event = nullptr;
  std::size_t stages_launched = 0;
  bool is_on_stream = false;
  /// When it came to the front of the queue.
  std::optional<Duration> started{};
};

bool involves(const Operation& operation, int peer) {
  return std::ranges::any_of(operation.calls, [&](const Call& call) {
    return !is_point_to_point(call.kind) || call.peer == peer;
  });
}

/// Puts operations on the group's stream as soon as NCCL takes them, and polls for their ends.
class NcclCommunicator final : public Communicator, private NcclRank::Polled {
 public:
  NcclCommunicator(NcclRank& rank, const GroupLayout& group)
      : rank_(&rank),
        group_(&group),
        failure_key_(fmt::format("nccl/{:x}/failed", group.id)),
        comm_(std::make_unique<NcclComm>(*rank.nccl, *rank.gpu, rank.board, group)) {
    rank.add(*this);
  }

  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;
  ~NcclCommunicator() override {
    if (!flights_.empty()) give_up();
    rank_->board.forget(failure_key_);
    rank_->remove(*this, std::move(comm_));
  }

  bool is_set_up() const { return comm_->has_begun() || failure_; }

  void start(Operation& operation) override {
    Flight& flight = flights_.emplace_back(Flight{&operation});
    if (unlaunched_ == flights_.end()) --unlaunched_;
    earliest_deadline_ = std::min(earliest_deadline_, operation.deadline);
    rank_->note_progress();
    if (failure_ || unreported_) return;
    unreported_ = failure_of([&] {
      flight.plan = Plan::of(operation, *group_, *rank_->job->options, *rank_->gpu);
      flight.event = rank_->take_event();
      record(flight.event, rank_->gpu->stream());
      launch_waiting();
    });
  }

  void hurry(const Operation& operation) override {
    rank_->spin_until(
        [&] { return std::ranges::count(flights_, &operation, &Flight::operation) == 0; });
  }

  void abort() override { fail({ErrorKind::backend, "the group was aborted"}); }

  std::unique_ptr<Communicator> make_child(const GroupLayout& layout) override {
    return make_nccl_communicator(*rank_, layout);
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
    if (failure_) {
      fail_flights({failure_->kind, "the group failed earlier: " + failure_->message});
      return false;
    }
    if (flights_.empty() && comm_->has_begun()) return false;
    const bool was_set_up = comm_->has_begun();
    std::optional<Failure> failure = std::exchange(unreported_, std::nullopt);
    if (!failure) {
      failure = failure_of([&] {
        note_start();
        launch_waiting();
        finish_landed();
      });
    }
    if (!failure) failure = overdue();
    if (failure) fail(*failure);
    if (!was_set_up && is_set_up()) rank_->platform->unpark();
    return !flights_.empty() || !is_set_up();
  }

  void record(CUevent event, CUstream stream) const {
    const CudaLibrary& cuda = rank_->gpu->cuda();
    cuda.check(cuda.cuEventRecord(event, stream), "recording an event");
  }

  void note_start() {
    if (flights_.empty() || flights_.front().started) return;
    flights_.front().started = rank_->platform->now();
    flights_.front().operation->on_start();
  }

  void launch_waiting() {
    while (comm_->is_ready() && unlaunched_ != flights_.end()) {
      launch_step(*unlaunched_);
      if (unlaunched_->is_on_stream) ++unlaunched_;
      rank_->note_progress();
    }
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
    comm_->launch(stage.primitives);
    if (FaultHooks* const faults = rank_->job->faults)
      faults->in_call(rank_->world_rank, flight.operation->calls.front().ordinal);
  }

  void finish_landed() {
    while (!flights_.empty() && flights_.front().is_on_stream) {
      Flight& flight = flights_.front();
      const CudaLibrary& cuda = rank_->gpu->cuda();
      const CUresult progress = cuda.cuEventQuery(flight.event);
      if (progress == CUDA_ERROR_NOT_READY) return;
      cuda.check(progress, "carrying out a call");
      // A kernel that has given up looks finished too.
      comm_->is_ready();
      if (flight.plan.wishes != nullptr)
        flight.operation->new_group = own_group(flight.plan.wishes);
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
    Assignment own(nullptr);
    own.decode(all.encode(static_cast<std::size_t>(group_->rank), 1), 1);
    return own.first_layout();
  }

  /// NCCL has no timeout, and over NVLink it never learns that a peer has given up.
  std::optional<Failure> overdue() {
    if (flights_.empty()) return std::nullopt;
    const Duration now = rank_->platform->now();
    if (now >= earliest_deadline_) {
      const auto deadline_of = [](const Flight& flight) { return flight.operation->deadline; };
      const Operation& urgent = *std::ranges::min_element(flights_, {}, deadline_of)->operation;
      earliest_deadline_ = urgent.deadline;
      if (now >= urgent.deadline)
        return Failure{ErrorKind::timeout, "timed out after " + format_duration(urgent.timeout)};
    }
    const Flight& front = flights_.front();
    if (now - *front.started < notice_interval) return std::nullopt;
    const std::string* const notice = rank_->board.look(failure_key_, notice_interval);
    const int peer = notice == nullptr ? -1 : parse_whole<int>(*notice).value_or(-1);
    if (peer < 0 || peer >= group_->size() || !involves(*front.operation, peer))
      return std::nullopt;
    const int world_rank = group_->members[peer];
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
    // Ranks that wait for an absent one time out a moment apart. Each should get its own timeout,
    // and not the echo of the first.
    if (failure.kind == ErrorKind::network && !flights_.empty()) {
      const Operation& front = *flights_.front().operation;
      if (front.deadline - rank_->platform->now() <= std::min<Duration>(front.timeout / 10, 1s))
        failure = {ErrorKind::timeout, "timed out after " + format_duration(front.timeout)};
    }
    // The program cannot run until the lock is free, and by then the memory is safe. Reporting
    // first puts the failure before its echoes.
    std::vector<Plan> plans;
    for (Flight& flight : flights_) plans.push_back(std::move(flight.plan));
    fail_flights(failure);
    if (!failure_) give_up();
    if (!failure_) failure_ = std::move(failure);
  }

  void fail_flights(const Failure& failure) {
    while (!flights_.empty()) {
      flights_.front().operation->failure = failure;
      finish_front();
    }
  }

  void give_up() {
    rank_->board.post(failure_key_, std::to_string(group_->rank));
    comm_->abort();
  }

  NcclRank* rank_;
  const GroupLayout* group_;
  std::string failure_key_;
  std::unique_ptr<NcclComm> comm_;
  std::list<Flight> flights_;
  std::list<Flight>::iterator unlaunched_ = flights_.end();
  Duration earliest_deadline_ = never;
  /// Met in `start`, which may not finish an operation.
  std::optional<Failure> unreported_;
  std::optional<Failure> failure_;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(NcclRank& rank, const GroupLayout& group) {
  return std::make_unique<NcclCommunicator>(rank, group);
}

// Setting up takes seconds, which should not count against the timeout of the first call.
std::unique_ptr<Communicator> make_nccl_world(NcclRank& rank, RankContext& context,
                                              const GroupLayout& world) {
  auto communicator = std::make_unique<NcclCommunicator>(rank, world);
  const WaitScope wait(
      context,
      {.reason = WaitBegan::Reason::store, .site = {}, .what = "for NCCL to set the world up"});
  context.park_until(context.deadline_in(std::max<Duration>(context.options().timeout, 2min)),
                     [&] { return communicator->is_set_up(); });
  return communicator;
}

}  // namespace ranksim::real
