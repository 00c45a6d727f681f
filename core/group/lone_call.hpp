#pragma once

#include "core/group/group_state.hpp"

namespace ranksim::detail {

/// A blocking call of a rank that has no streams, and nothing else in flight. The program never
/// gets a Work for it, so it needs no WorkState. A rank keeps one for all such calls, which thus
/// allocate nothing.
class LoneCall final : public Pooled, private DataObserver {
 public:
  explicit LoneCall(RankContext& context);

  /// Has it for one call, from when that is built until it has returned or thrown.
  class Use {
   public:
    Use(LoneCall& lone, CallKind kind, Site site) : lone_(&lone) { lone.renew(kind, site); }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() { lone_->let_go(); }

   private:
    LoneCall* lone_;
  };

  bool is_in_use() const { return is_in_use_; }
  bool is_in_flight() const { return is_in_flight_; }
  Call& call() { return operation_.calls.front(); }
  Operation& operation() { return operation_; }

  /// Issues the call that has been built, waits for it, and throws its error.
  [[gnu::always_inline]] void carry_out(const Ref<GroupState>& group, const CallOptions& options) {
    Dispatcher& dispatcher = context_->dispatcher();
    const Exclusive exclusive(context_->platform());
    if (dispatcher.launch_alone(*this, group, options)) {
      try {
        park();
      } catch (...) {
        context_->emit(WaitEnded{true});
        throw;
      }
      end_wait();
    }
    dispatcher.note_end_of(operation_, burst_.group);
  }

  /// For the dispatcher. True if the wait has begun, and false if it is over already.
  bool begin(const Ref<GroupState>& group, CallNumber number, Duration timeout, bool is_unwinding);

 private:
  void renew(CallKind kind, Site site);
  void let_go();
  void start_and_wait();
  [[gnu::always_inline]] void park() {
    context_->park_until(never, [this] { return !is_in_flight_; });
  }
  void end_wait();
  void note_end();

  void on_start() const;
  void before_data(const Call& call) override;
  void after_data(const Call& call) override;
  void on_finish();
  void on_success();

  RankContext* context_;
  bool is_in_use_ = false;
  bool is_in_flight_ = false;
  Ref<GroupState> group_;
  Burst burst_{};
  Operation operation_;
};

}  // namespace ranksim::detail
