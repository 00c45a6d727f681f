#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <ranksim/process_group.hpp>
#include <span>

#include "core/model/event.hpp"
#include "core/support/pool.hpp"
#include "core/support/reject.hpp"

namespace ranksim::detail {

struct Call;
struct CallPlacement;
struct Operation;
class LoneCall;
class RankContext;

using WorkList = std::list<Ref<WorkState>, PoolAllocator<Ref<WorkState>>>;

/// Hands one rank's calls to their groups' communicators, and waits for them.
class Dispatcher : public Pooled {
 public:
  explicit Dispatcher(RankContext& context);
  ~Dispatcher();

  /// Issues the call, or adds it to the batch that is being collected.
  Work issue(const Ref<GroupState>& group, Call&& call, const CallOptions& options);
  /// Null unless a blocking call with these options would be a lone one.
  LoneCall* lone_call(const CallOptions& options);
  // For `LoneCall::carry_out`. The first returns what `LoneCall::begin` does.
  bool launch_alone(LoneCall& lone, const Ref<GroupState>& group, const CallOptions& options);
  void note_end_of(const Operation& lone, GroupId group);
  /// Collects the calls that `calls` makes, and issues them together. Batches nest.
  Work batch(const std::function<void()>& calls, const CallOptions& options);
  bool in_batch() const;
  /// For the next call or batch, in the place of a stream in its options. Null takes it back.
  void place_next(std::unique_ptr<CallPlacement> placement);
  void require_no_batch(Caller caller,
                        std::string_view reason = "a batch cannot make groups") const {
    if (in_batch()) caller.reject("expected a call outside a batch, since {}", reason);
  }
  /// The serials of the calls in the batch that is being collected.
  Range collected() const { return in_batch() ? Range{batch_start_, calls_made_ + 1} : Range{}; }

  void wait(WorkState& work, Site site);
  bool poll(WorkState& work, Site site);
  /// Some of them may be empty, but not all.
  std::size_t wait_any(std::span<const Work> works, Site site);
  void synchronize(Site site);
  CallNumber last_synchronized() const { return last_synchronized_; }
  /// Throws the error of work that has finished, if it has one, under that name or else the call's.
  void raise_failure_of(WorkState& work, std::string_view name = {});
  /// Throws the first error that the program has yet to learn of, among the work on streams that it
  /// has seen finish.
  void raise_failure_on_streams();
  /// Unlike `wait`, it does not give the program its tensors back, or throw.
  void block_until_finished(WorkState& work, Site site);
  /// Makes what is left of the work time out within the options' timeout, from now.
  void limit(WorkState& work, const CallOptions& options);

  /// The program is about to make a call, which is the moment for a fault that waits for it.
  CallOrdinal count_call(Site site);
  /// Off for the calls that ranksim makes on the program's behalf.
  void set_counts_calls(bool counts) { counts_calls_ = counts; }

  /// Called, in the background, when all of a work's operations have finished.
  void retire(const WorkState& work);
  /// For the program's end. Lets its streams finish, and throws the error of work that it has taken
  /// for finished.
  void finish_program();
  /// The program has been thrown an error, and so expects others.
  void note_known_failure();
  /// It expects errors from now on too, but has not learnt of one that it has overlooked.
  void note_abort() {
    if (!has_overlooked_it_) note_known_failure();
  }
  /// Lets go of all work, as the rank ends.
  void clear();
  /// Names the training block that makes the calls from now on, or none.
  void set_block(std::string_view name, std::string terms) {
    block_ = name;
    block_terms_ = std::move(terms);
  }

 private:
  /// The timeout of the options, whose stream it adds to those of the work.
  Duration take_options(WorkState& work, std::string_view name, const CallOptions& options);
  void stamp(Call& call);
  void note_success(Duration issue_time);
  [[noreturn]] void raise(const Operation& operation, GroupId group, std::string_view name);
  void launch(const Ref<WorkState>& handle);
  void note_awaited(WorkState& work);
  /// The program learns that the work has finished, but not whether it has failed.
  void note_seen(WorkState& work);
  /// Until any of the works, which are all unfinished, is through the first part that it has left.
  void block_until_any_advances(std::span<const Work> works, Site site);

  RankContext* context_;
  Ref<WorkState> batch_;
  std::int64_t batch_start_ = 0;
  std::int64_t calls_made_ = 0;
  std::int64_t calls_issued_ = 0;
  CallNumber last_synchronized_ = 0;
  std::unique_ptr<CallPlacement> next_placement_;
  CallOrdinal calls_counted_ = 0;
  std::string_view block_;
  std::string block_terms_;
  bool counts_calls_ = true;

  std::unique_ptr<LoneCall> lone_;
  Duration lone_issue_time_{};
  /// Keeps a call's tensors and group alive even if the program drops its Work.
  WorkList in_flight_;
  /// Dropped later, by the program: in the background it could destroy the very communicator
  /// that is reporting.
  WorkList retired_;
  /// Until a wait or a synchronisation has thrown their errors.
  WorkList failed_on_streams_;
  /// Failed and waited for, but their outputs become undefined only when their turn comes.
  WorkList spoiling_;
  /// The first that has failed without the program's knowing.
  Ref<WorkState> unseen_failure_;
  bool has_overlooked_it_ = false;
  /// When the program last learnt of a failure, until a later call succeeds.
  std::optional<Duration> known_failure_;
};

}  // namespace ranksim::detail
