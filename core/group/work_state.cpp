#include "core/group/work_state.hpp"

#include "core/group/call_news.hpp"
#include "core/group/dispatcher.hpp"
#include "core/group/undefined_outputs.hpp"
#include "core/streams/streams.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {

WorkState::~WorkState() {
  if (stage != Stage::issued) return;
  for (const Part& part : parts) {
    if (!part.awaited) context->emit(CallDropped{part.number});
  }
}

void WorkState::Part::on_start() const {
  RANKSIM_ASSERT(!finished && number > 0);
  work->context->emit(CallStarted{group->layout.id, number});
}

void WorkState::Part::before_data(const Call& call) {
  RANKSIM_ASSERT(!finished);
  tell_of_inputs(*work->context, group->layout.id, call);
}

void WorkState::Part::after_data(const Call& call) {
  RANKSIM_ASSERT(!finished);
  tell_of_results(*work->context, group->layout.id, call);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the operation
void WorkState::Part::release() {
  RANKSIM_ASSERT(!finished && operation.is_held);
  operation.is_held = false;
  group->communicator->note_release(operation);
}

void WorkState::Part::spoil_outputs() {
  if (operation.failure && !std::exchange(has_spoilt_outputs, true))
    note_failed_outputs(*work->context, group->layout.id, operation);
}

void WorkState::Part::on_finish() {
  RANKSIM_ASSERT(!finished);
  RANKSIM_ASSERT(work->stage == Stage::issued && work->unfinished_parts > 0);
  finished = true;
  RankContext& context = *work->context;
  tell_faults_of_end(context, operation);
  const bool is_placed = place.stream != no_stream && context.streams() != nullptr;
  std::function<void()> at_its_turn;
  if (operation.failure && is_placed && work->placement) {
    // The work ahead of it on its streams may have yet to read or write the same tensors.
    at_its_turn = [this, owner = work->position->weak()] {
      if (owner.get() != nullptr) spoil_outputs();
    };
  } else {
    spoil_outputs();
  }
  context.emit(
      CallFinished{group->layout.id, number, operation.failure ? &*operation.failure : nullptr});
  if (--work->unfinished_parts == 0) {
    context.dispatcher().retire(*work);
    if (work->on_finish) work->on_finish();
  }
  if (is_placed) context.streams()->finish_call(place, std::move(at_its_turn));
  context.wake();
}

}  // namespace ranksim::detail
