#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <ranksim/rank.hpp>
#include <string_view>

#include "core/context/local_values.hpp"
#include "core/context/resource.hpp"
#include "core/model/event_sink.hpp"
#include "core/model/failure.hpp"
#include "core/platform/platform.hpp"
#include "core/support/pool.hpp"

namespace ranksim::detail {

class Communicator;
class Device;
class Dispatcher;
class FaultHooks;
class Planners;
class RunningKernel;
class SharedMembers;
class Streams;
class TensorBudget;
struct GroupLayout;

inline constexpr std::string_view shared_variable_hint =
    "emulated ranks share globals and captured variables, so keep it in a RankLocal";

using Program = std::function<void(Rank&)>;

/// One that a real rank's program reads while its callbacks set it.
class SharedFlag {
 public:
  SharedFlag() = default;
  SharedFlag(const SharedFlag& other) : is_set_(other) {}
  SharedFlag& operator=(const SharedFlag& other) { return *this = static_cast<bool>(other); }
  SharedFlag& operator=(bool is_set) {
    is_set_.store(is_set, std::memory_order_relaxed);
    return *this;
  }
  operator bool() const { return is_set_.load(std::memory_order_relaxed); }

 private:
  std::atomic<bool> is_set_ = false;
};

/// What the ranks of a run have in common. The backend supplies it, and it outlives them.
struct Job {
  /// For ranksim's own keys of this attempt.
  std::string internal_prefix() const;

  const Options* options;
  Backend backend;
  std::uint64_t seed;
  const Device* device;
  EventSink* events;
  /// The launcher's store, through which the ranks find each other.
  Address rendezvous;
  /// Where rank 0 serves the program's store, if it does. 0 picks a free port.
  int rank0_store_port;
  /// How often the job has been restarted.
  int attempt;
  /// Null if the run has no faults.
  FaultHooks* faults;
  /// Null unless the ranks share a process.
  SharedMembers* shared_members;
  /// Called on each rank as it starts. It may block.
  std::function<std::unique_ptr<Communicator>(RankContext& context, const GroupLayout& world)>
      join_world;
  std::shared_ptr<TensorBudget> tensor_budget{};
  /// Sets this run's keys apart, in a store that serves several. Empty otherwise.
  std::string run_name{};
  /// Where a launcher has placed the rank. Otherwise it follows from the cluster.
  std::optional<int> local_rank{};
  /// The rendezvous is PyTorch's, and may be too old to know every query.
  bool has_foreign_store = false;
  /// Unless the backend has some, made for the first call that has a plan.
  mutable std::shared_ptr<Planners> planners{};
  /// For an emulated program whose ranks share something that must go with the run.
  mutable std::shared_ptr<void> program_state{};
  /// In the emulator, the last rank to end may call this to have all of them start again.
  Callback ask_for_next_round{};
  /// Until some rank has had any, nobody needs to hear where data goes.
  mutable SharedFlag has_undefined_data{};
};

/// For code that keeps state in a thread_local, which ranks on one thread must not share.
class ParkObserver {
 public:
  virtual ~ParkObserver() = default;
  virtual void before_park() = 0;
  virtual void after_park() = 0;
};

/// Everything behind one rank's public API, on any backend.
class RankContext {
 public:
  RankContext(const Job& job, int rank, Platform& platform);
  ~RankContext();

  /// The rank whose program is running on this thread. Null in a callback.
  static RankContext* current();
  static void set_current(RankContext* context);
  /// Rejects the call `name` outside a rank's program.
  static RankContext& require(std::string_view name, Site site);

  /// Joins the job, runs the program, reports how it ended, and frees the rank's resources.
  void run(const Program& program) noexcept;
  /// Reports the exception being handled as the one that ends the program, unless one has already.
  void note_uncaught_exception() { note_uncaught(Failure::current()); }
  void note_uncaught(const Failure& failure);
  /// Frees the resources of a rank that is parked, and will never be resumed.
  void abandon();

  bool has_thrown() const { return has_thrown_; }

  int rank() const { return rank_; }
  const Job& job() const { return *job_; }
  const Options& options() const { return *job_->options; }

  Platform& platform() const { return *platform_; }
  ResourceRegistry& resources() { return resources_; }
  const ResourceRegistry& resources() const { return resources_; }
  bool owns(const Resource& resource) const { return resource.registry() == &resources_; }
  Dispatcher& dispatcher() { return *dispatcher_; }
  /// Null until the program uses a stream.
  Streams* streams() const { return streams_.get(); }
  Streams& use_streams();
  /// For a rank that is about to end: their work never runs.
  void drop_streams();
  /// Null unless the program is in the body of a kernel.
  RunningKernel* kernel() const { return kernel_; }
  /// With `hides_errors`, the program will never get the kernel's error, and so cannot catch it.
  void set_kernel(RunningKernel* kernel, bool hides_errors = false) {
    kernel_ = kernel;
    hides_errors_ = hides_errors;
  }
  bool hides_errors() const { return hides_errors_; }
  void require_no_kernel(Site site) const {
    if (kernel_ != nullptr) reject_in_kernel(site);
  }
  /// The serials of the calls in the batch that the program is collecting.
  Range collected_calls() const;
  LocalValues& local_values() { return local_values_; }
  Rank& facade() { return facade_; }
  Net& net() { return net_; }
  std::int64_t count_sampler() { return ++samplers_made_; }
  int count_unique_id() { return ++unique_ids_made_; }
  Random& program_random() { return program_random_; }
  /// The program's streams count from 1 in reports.
  int count_stream() { return ++streams_made_; }
  Stream& default_stream() { return default_stream_; }
  const ProcessGroup& world() const { return world_; }
  /// Makes the ranks of this one's world that are still there its world.
  void regroup(const CallOptions& options);
  Store& store(Site site);

  template <class Detail>
  void emit(const Detail& detail) const {
    if (!is_over_) job_->events->observe({rank_, platform_->now(), detail});
  }

  void emit(const Burst& burst, Burst::Phase phase) const {
    if (!is_over_) job_->events->observe_burst(burst, phase, platform_->now());
  }

  void remark(const Remark& remark) const {
    if (!is_over_) job_->events->hear(remark);
  }

  /// `requested` or else `fallback`. Rejects a timeout that is not positive, and a stream.
  static Duration timeout_of(std::string_view name, const CallOptions& requested,
                             Duration fallback);
  Duration deadline_in(Duration timeout) const { return after(platform_->now(), timeout); }

  /// Until when a poll may sleep, for work that was issued at `since`.
  Duration next_poll(Duration since) const;

  /// Blocks until `done()`, and returns true, or until the deadline. Whatever can make `done` true
  /// must call `wake`.
  template <class Done>
  [[gnu::always_inline]] bool park_until(Duration deadline, Done done) {
    const Exclusive exclusive(*platform_);
    while (!done()) {
      if (platform_->now() >= deadline) return false;
      park(deadline);
    }
    return true;
  }
  /// Lets other ranks run, even if the time has come already.
  void sleep_until(Duration time);
  /// Stands for work that takes `duration` on a healthy rank.
  void compute(Duration duration, Site site);
  /// `sleep_until`, as a wait that the harness hears of.
  void pause_for(Duration duration, Site site);
  /// For each call that may return without blocking. Once the program has made very many in a row,
  /// they begin to take time, so that a loop that polls lets other ranks run and meets the limits.
  void pace(Site site) {
    if (++calls_since_park_ > free_calls_max) yield_to_others(site);
  }
  /// Has the program do this, in the middle of its current wait or its next. Unlike a callback, a
  /// chore may run the program's own code, and may throw.
  void post(Callback chore);
  /// The program must hold an `Exclusive`.
  void run_chores();
  void wake() const { platform_->unpark(); }
  Callback waker() const { return Callback::to<&Platform::unpark>(platform_); }

  void set_park_observer(ParkObserver* observer) { park_observer_ = observer; }

 private:
  ProcessGroup group_of_survivors(const CallOptions& options);

  static constexpr int free_calls_max = 10'000;

  // After a switch of fibers the processor mispredicts each return, so the frames above one are
  // inlined.
  [[gnu::always_inline]] void park(Duration deadline) {
    calls_since_park_ = 0;
    if (park_observer_ != nullptr) park_observer_->before_park();
    platform_->park(chores_.empty() ? deadline : platform_->now());
    if (park_observer_ != nullptr) park_observer_->after_park();
    if (!chores_.empty()) run_chores();
  }
  [[noreturn]] static void reject_in_kernel(Site site);
  void yield_to_others(Site site);
  void join_job();
  void meet_at_store_of_rank0();
  void drop_handles();

  const Job* job_;
  int rank_;
  Platform* platform_;
  ResourceRegistry resources_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<Streams> streams_;
  RunningKernel* kernel_ = nullptr;
  pooled::Vector<Callback> chores_;
  LocalValues local_values_;
  Rank facade_;
  Net net_;
  Random program_random_;
  ProcessGroup world_;
  Stream default_stream_;
  std::optional<Store> store_;
  std::optional<StoreServer> store_server_;
  bool has_thrown_ = false;
  bool hides_errors_ = false;
  /// Its clean-up is no part of the run.
  bool is_over_ = false;
  /// The roll calls so far, which is the same on all of the world.
  std::int64_t regroup_rounds_ = 0;
  std::int64_t samplers_made_ = 0;
  int streams_made_ = 0;
  int unique_ids_made_ = 0;
  ParkObserver* park_observer_ = nullptr;
  int calls_since_park_ = 0;
};

/// Tells the harness why the program is blocked, for as long as it lives. The wait counts as
/// failed if an exception ends it.
class WaitScope {
 public:
  WaitScope(const RankContext& context, WaitBegan wait);
  WaitScope(const WaitScope&) = delete;
  WaitScope& operator=(const WaitScope&) = delete;
  ~WaitScope();

  void mark_failed() { failed_ = true; }

 private:
  const RankContext* context_;
  int exceptions_at_start_;
  bool failed_ = false;
};

/// A resource that only the rank which made it may use.
struct RankResource : Resource {
  explicit RankResource(RankContext& owner) : context(&owner) {}

  RankContext* context;
};

/// Rejects a handle that is empty, has outlived its rank, or belongs to another rank.
void require_usable(const Handle& handle, std::string_view noun, std::string_view name, Site site);

template <class State>
State& usable(const Ref<State>& handle, std::string_view name, Site site) {
  require_usable(handle, State::noun, name, site);
  return *handle;
}

}  // namespace ranksim::detail
