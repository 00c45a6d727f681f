// The part of CallService that does as ProcessGroupNCCL does: set-up, streams and the watchdog.

#include <algorithm>

#include "bridge/services/call_service.hpp"
#include "core/group/call_placement.hpp"
#include "core/group/dispatcher.hpp"
#include "core/group/undefined_outputs.hpp"
#include "core/group/work_state.hpp"
#include "core/support/assert.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::bridge {
namespace {

std::span<std::byte> bytes_of_marks(const Tensor& marks) {
  const detail::TensorState& state = *detail::Access::state(marks);
  return {state.data(), static_cast<std::size_t>(state.count)};
}

}  // namespace

void CallService::place_on_stream(Pending& pending, const Request& request) {
  const Json& terms = request["on_stream"];
  auto placement = std::make_unique<detail::CallPlacement>();
  placement->streams = {streams_->stream(terms.at("current"))};
  placement->holds_them = !terms.at("is_async");
  placement->device =
      request["gpu"].is_null() ? detail::StreamTraits::no_device : terms.at("device").get<int>();
  if (const std::int64_t fill = terms.at("fill"); fill != 0) {
    placement->prepare = [this, fill, number = pending.number] {
      streams_->have_carried_out(fill);
      if (const auto found = pending_.find(number); found != pending_.end())
        take_marks(found->second);
    };
  }
  pending.action = terms.at("finish");
  context_->dispatcher().place_next(std::move(placement));
}

/// Once the call has been issued, and again if its inputs come later.
void CallService::take_marks(const Pending& pending) {
  const detail::WorkState* const work = detail::Access::state(pending.work).get();
  if (!pending.marks || work == nullptr || work->parts.empty()) return;
  const detail::WorkState::Part& part = work->parts.front();
  const std::span<const std::byte> marks = bytes_of_marks(*pending.marks);
  RANKSIM_ASSERT(part.operation.calls.size() <= marks.size());
  for (std::size_t index = 0; index < part.operation.calls.size(); ++index) {
    if (marks[index] != std::byte{0})
      gpus_->made_up_calls().mark(part.group->layout, part.operation.calls[index]);
  }
}

void CallService::give_marks(const Pending& pending) {
  const detail::WorkState::Part& part = detail::Access::state(pending.work)->parts.front();
  for (std::size_t index = 0; index < part.operation.calls.size(); ++index) {
    const detail::Call& call = part.operation.calls[index];
    const bool is_made_up = gpus_->made_up_calls().finish(part.group->layout, call);
    if (pending.marks) {
      bytes_of_marks(*pending.marks)[index] = static_cast<std::byte>(is_made_up);
    } else if (is_made_up && !call.written.empty() && !part.operation.failure) {
      // Gloo lets ranks differ in their devices, and nothing follows values on the CPU.
      context_->remark(
          {context_->rank(), detail::ValueMadeUp{"received them on the CPU", call.site}});
    }
  }
}

void CallService::note_success(const Pending& pending) {
  if (pending.action != 0) delivered_.push_back(pending.number);
  if (!pending.marks) return;
  const detail::WorkState& work = *detail::Access::state(pending.work);
  // The engine does this only for calls with values.
  for (const detail::Call& call : work.parts.front().operation.calls) {
    if (call.meta && detail::may_spoil_its_input(call))
      detail::note_rest_of_input(*context_, work.parts.front().group->layout.id, call);
  }
}

void CallService::note_finished(Pending& pending) {
  const bool has_failed =
      detail::Access::state(pending.work)->parts.front().operation.failure.has_value();
  if (context_->job().options->shapes_only) give_marks(pending);
  if (pending.action != 0) streams_->note_due(has_failed ? -pending.action : pending.action);
  if (!has_failed) {
    note_success(pending);
    return;
  }
  Queue& queue = *pending.queue;
  const bool is_watched =
      pending.on_failure == OnFailure::end_process || pending.on_failure == OnFailure::keep_waiting;
  // A wait's own timeout fails all calls of the queue.
  const bool is_limited = std::ranges::any_of(pending_, [&](const auto& each) {
    return each.second.is_limited && each.second.queue.get() == &queue;
  });
  if (is_watched && is_limited) {
    watchdog_.strike_later(pending.work, queue.is_given_up);
  } else if (is_watched && !queue.has_failed) {
    watchdog_.strike_soon(pending.work);
  }
  queue.has_failed |= pending.action != 0;
}

/// One that has been forgotten has succeeded.
void CallService::await_on_stream(const Request& request) {
  const auto found = pending_.find(request.number("work"));
  if (found == pending_.end()) return;
  Pending& pending = found->second;
  if (request.options.timeout) {
    pending.is_limited = true;
    context_->dispatcher().limit(*detail::Access::state(pending.work), request.options);
  }
  pending.work.wait(request.options.site);
}

void CallService::serve_set_up(const Request& request) {
  // The service of groups keeps the queue.
  Queue& queue = *groups_->queue_for(request);
  if (request.op == "split_communicator") {
    set_up_.split(queue, request);
    return;
  }
  gpus_->place_call(request, queue.group);
  queue.is_made |= request["is_split"].get<bool>();
  set_up_.make(queue, request);
}

}  // namespace ranksim::bridge
