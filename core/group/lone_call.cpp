#include "core/group/lone_call.hpp"

#include "core/group/call_news.hpp"
#include "core/group/undefined_outputs.hpp"
#include "core/model/tuning_words.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {
namespace {

/// A wide call's room would stay with each rank for the rest of the run.
template <class Item>
[[gnu::always_inline]] inline void empty(pooled::Vector<Item>& items) {
  constexpr std::size_t room_kept_max = 16;
  items.clear();
  if (items.capacity() > room_kept_max) items = pooled::Vector<Item>();
}

}  // namespace

LoneCall::LoneCall(RankContext& context) : context_(&context) {
  operation_.calls.resize(1);
  operation_.on_start = Callback::to<&LoneCall::on_start>(this);
  operation_.on_finish = Callback::to<&LoneCall::on_finish>(this);
  operation_.on_success = Callback::to<&LoneCall::on_success>(this);
  operation_.data_observer = this;
  operation_.is_alone = true;
}

void LoneCall::renew(CallKind kind, Site site) {
  RANKSIM_ASSERT(!is_in_use_ && !is_in_flight_);
  is_in_use_ = true;
  Call& kept = call();
  kept.renew(kind, site);
  kept.is_blocking = true;
  if (!has_plan(kind)) kept.plan.reset();
  operation_.begun_at.reset();
  operation_.failure.reset();
  operation_.new_group.reset();
}

void LoneCall::let_go() {
  // A chore has thrown in the middle of the wait, and the communicator still has the call.
  if (is_in_flight_) return;
  is_in_use_ = false;
  Call& kept = call();
  empty(kept.inputs);
  empty(kept.outputs);
  empty(kept.read);
  empty(kept.written);
  group_ = {};
}

bool LoneCall::begin(const Ref<GroupState>& group, CallNumber number, Duration timeout,
                     bool is_unwinding) {
  RANKSIM_ASSERT(is_in_use_ && !is_in_flight_ && group->communicator != nullptr);
  is_in_flight_ = true;
  group_ = group;
  GroupState& state = *group;
  state.number(call());
  state.last_awaited = number;
  operation_.timeout = timeout;
  operation_.deadline = context_->deadline_in(timeout);
  burst_ = {context_->rank(), call().has_data(), state.layout.id,    number,
            &call(),          timeout,           operation_.deadline};
  if (is_unwinding || !state.communicator->begins_quietly(operation_)) {
    start_and_wait();
    return false;
  }

  context_->emit(burst_, Burst::Phase::begins);
  operation_.begun_at = context_->platform().now();
  state.communicator->carry_on(operation_);
  return true;
}

void LoneCall::end_wait() {
  if (operation_.failure) {
    context_->emit(WaitEnded{true});
    context_->emit(CallAwaited{burst_.number});
  } else {
    context_->emit(burst_, Burst::Phase::returns);
  }
}

[[gnu::noinline]] void LoneCall::start_and_wait() {
  context_->emit(CallIssued{burst_.group, burst_.number, &call(), operation_.timeout});
  group_->communicator->start(operation_);
  context_->pace(call().site);
  if (is_in_flight_) {
    WaitScope wait(*context_, {.reason = WaitBegan::Reason::call,
                               .site = call().site,
                               .deadline = operation_.deadline,
                               .call = burst_.number});
    group_->communicator->hurry(operation_);
    park();
    if (operation_.failure) wait.mark_failed();
  }
  context_->emit(CallAwaited{burst_.number});
}

void LoneCall::on_start() const {
  RANKSIM_ASSERT(is_in_flight_);
  context_->emit(CallStarted{burst_.group, burst_.number});
}

void LoneCall::before_data(const Call& call) { tell_of_inputs(*context_, burst_.group, call); }
void LoneCall::after_data(const Call& call) { tell_of_results(*context_, burst_.group, call); }

void LoneCall::on_finish() {
  tell_faults_of_end(*context_, operation_);
  if (operation_.failure) note_failed_outputs(*context_, burst_.group, operation_);
  context_->emit(CallFinished{burst_.group, burst_.number,
                              operation_.failure ? &*operation_.failure : nullptr});
  note_end();
}

void LoneCall::on_success() {
  if (burst_.has_data && may_spoil_its_input(call())) {
    after_data(call());
    on_finish();
    return;
  }
  context_->emit(burst_, Burst::Phase::finishes);
  note_end();
}

void LoneCall::note_end() {
  RANKSIM_ASSERT(is_in_flight_);
  is_in_flight_ = false;
  context_->wake();
}

}  // namespace ranksim::detail
