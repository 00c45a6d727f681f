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

/// An operation, on its way through the group's stream.
struct Flight {
  Operation* operation;
  NcclCalls plan{};
  /// It marks the place of the call in the tensors' stream, and then its end in the group's.
  CUevent event = nullptr;
  std::size_t stages_launched = 0;
  bool is_on_stream = false;
  /// Whether it has come to the front of the queue.
  bool has_started = false;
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
        comm_(std::make_unique<NcclComm>(*rank.nccl, *rank.gpu, rank.notes, group)) {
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
    Flight& flight = flights_.emplace_back(Flight{&operation});
    if (unlaunched_ == flights_.end()) --unlaunched_;
    earliest_deadline_ = std::min(earliest_deadline_, operation.deadline);
    rank_->note_progress();
    if (failure_) return;
    comm_->pact().standing_of(operation);  // So that the store has answered when the call ends.
    const std::optional<Failure> failure = failure_of([&] {
      flight.plan = NcclCalls::of(operation, *group_, *rank_->job->options, *rank_->gpu);
      flight.event = rank_->take_event();
      record(flight.event, rank_->gpu->stream());
      launch_waiting();
    });
    if (failure) fail(*failure);
  }

  void hurry(const Operation& operation) override {
    rank_->spin_until(
        [&] { return std::ranges::count(flights_, &operation, &Flight::operation) == 0; });
  }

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

  bool is_busy() const { return !flights_.empty() && flights_.front().stages_launched > 0; }

  void record(CUevent event, CUstream stream) const {
    const CudaLibrary& cuda = rank_->gpu->cuda();
    cuda.check(cuda.cuEventRecord(event, stream), "recording an event");
  }

  void note_start() {
    if (flights_.empty() || std::exchange(flights_.front().has_started, true)) return;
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
      // A kernel that has given up, here or on a peer, looks finished too.
      comm_->is_ready();
      if (!comm_->pact().standing_of(*flight.operation).is_trusted) return;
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
      if (now >= urgent.deadline) return timeout_of(urgent);
    }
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
      const Operation& front = *flights_.front().operation;
      if (front.deadline - rank_->platform->now() <= std::min<Duration>(front.timeout / 10, 1s))
        failure = timeout_of(front);
    }
    comm_->give_up(is_busy());
    failure_ = std::move(failure);
    struck_ = flights_.size();
    rank_->note_progress();
  }

  /// False while the GPU may still be using the calls' memory.
  bool report_failure() {
    if (!has_stopped_ && !comm_->has_stopped()) return false;
    has_stopped_ = true;
    while (!flights_.empty()) {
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
  std::list<Flight> flights_;
  std::list<Flight>::iterator unlaunched_ = flights_.end();
  Duration earliest_deadline_ = never;
  std::optional<Failure> failure_;
  /// How many of the flights were there when it failed.
  std::size_t struck_ = 0;
  bool has_stopped_ = false;
};

}  // namespace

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
