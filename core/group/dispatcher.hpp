#pragma once

#include <functional>
#include <list>
#include <optional>
#include <ranksim/process_group.hpp>

#include "core/model/event.hpp"
#include "core/support/pool.hpp"
#include "core/support/reject.hpp"

namespace ranksim::detail {

struct Call;
class RankContext;

using WorkList = std::list<Ref<WorkState>, PoolAllocator<Ref<WorkState>>>;

/// Hands one rank's calls to their groups' communicators, and waits for them.
class Dispatcher {
 public:
  explicit Dispatcher(RankContext& context) : context_(&context) {}

  /// Issues the call, or adds it to the batch that is being collected.
  Work issue(const Ref<GroupState>& group, Call&& call, const CallOptions& options);
  /// Collects the calls that `calls` makes, and issues them together. Batches nest.
  Work batch(const std::function<void()>& calls, const CallOptions& options);
  bool in_batch() const;
  void require_no_batch(Caller caller,
                        std::string_view reason = "a batch cannot make groups") const {
    if (in_batch()) caller.reject("expected a call outside a batch, since {}", reason);
  }
  /// The serials of the calls in the batch that is being collected.
  Range collected() const { return in_batch() ? Range{batch_start_, calls_made_ + 1} : Range{}; }

  void wait(WorkState& work, Site site);
  bool poll(WorkState& work, Site site);
  void synchronize(Site site);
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
  /// For the program's end. Throws the error of a call that it has taken for finished.
  void raise_overlooked_failure();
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
  void launch(const Ref<WorkState>& work);
  void note_awaited(WorkState& work);

  RankContext* context_;
  Ref<WorkState> batch_;
  std::int64_t batch_start_ = 0;
  std::int64_t calls_made_ = 0;
  std::int64_t calls_issued_ = 0;
  CallOrdinal calls_counted_ = 0;
  std::string_view block_;
  std::string block_terms_;
  bool counts_calls_ = true;

  /// Keeps a call's tensors and group alive even if the program drops its Work.
  WorkList in_flight_;
  /// Dropped later, by the program: in the background it could destroy the very communicator
  /// that is reporting.
  WorkList retired_;
  /// The first that has failed without the program's knowing.
  Ref<WorkState> unseen_failure_;
  bool has_overlooked_it_ = false;
  /// When the program last learnt of a failure, until a later call succeeds.
  std::optional<Duration> known_failure_;
};

}  // namespace ranksim::detail
