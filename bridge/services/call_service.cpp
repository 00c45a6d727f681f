#include "bridge/services/call_service.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranksim/errors.hpp>

#include "bridge/services/libraries.hpp"
#include "core/group/call_builder.hpp"
#include "core/group/work_state.hpp"
#include "core/support/assert.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::bridge {
namespace {

using detail::Access;

/// Only a call that splits its tensors by rows goes by their shapes.
Tensor tensor_from(const Json& description, DType dtype, bool is_split, Site site,
                   SharedMemory& memory, StreamService& streams) {
  const std::int64_t count = description.at("bytes").get<std::int64_t>() / size_of(dtype);
  Shape shape{count};
  if (is_split) {
    shape = description.at("shape").get<Shape>();
    // A complex number is two of the engine's elements.
    if (detail::element_count(shape, dtype, {"tensor", site}) != count) shape.push_back(2);
  }
  const std::int64_t allocation = description.value("allocation", std::int64_t{0});
  Tensor tensor = memory.tensor_at(description, dtype, std::move(shape), site,
                                   allocation == 0 ? nullptr : streams.allocation(allocation));
  if (description.contains("label")) tensor.set_label(description["label"]);
  return tensor;
}

Tensor private_copy_of(const Tensor& tensor, Site site) {
  const detail::TensorState& source = *Access::state(tensor);
  Tensor copy =
      allocate_tensor(source.device(), source.shape, source.dtype, detail::Caller{"send", site});
  detail::TensorState& target = *Access::state(copy);
  source.device().upload(target.data(), source.data(), source.bytes());
  target.may_vary = source.may_vary;
  target.may_overflow = source.may_overflow;
  return copy;
}

std::string topic_of(const Json& call, bool is_for_any_source) {
  if (call.contains("topic")) return call["topic"];
  return fmt::format("{}tag {}", is_for_any_source ? "any of " : "",
                     call.at("tag").get<std::int64_t>());
}

std::string scope_of_group(const Request& request) {
  return std::to_string(request.number("group"));
}

}  // namespace

CallService::~CallService() {
  for (const auto& [number, pending] : pending_) {
    if (detail::WorkState* const work = Access::state(pending.work).get()) work->on_finish = {};
  }
}

void CallService::accept(const Request& request, SharedMemory& memory, Message& reply) {
  const ProcessGroup& group = groups_->group_in(request);
  const Site site = request.options.site;
  Pending& pending = pending_[++accepted_];
  pending.service = this;
  pending.number = accepted_;
  try {
    for (const Json& given : request["calls"]) {
      const CallRules rules(given, request, group);
      Pending::Call& call = pending.calls.emplace_back(Pending::Call{rules.type().kind});
      call.arguments = {.is_listed = given.at("is_listed"), .op = rules.op()};
      const bool is_split = rules.type().takes_splits() && !call.arguments.is_listed;
      for (const auto& [side, tensors] :
           {std::pair("inputs", &call.inputs), {"outputs", &call.outputs}}) {
        for (const Json& tensor : given.at(side)) {
          tensors->push_back(
              tensor_from(tensor, rules.admit(tensor, side), is_split, site, memory, *streams_));
          pending.tensors.push_back(tensors->back());
        }
      }
      call.input_splits = given.value("input_splits", ProcessGroup::Splits());
      call.output_splits = given.value("output_splits", ProcessGroup::Splits());
      if (given.contains("peer") && !given["peer"].is_null()) call.arguments.peer = given["peer"];
    }
    if (request["on_stream"].contains("marks")) {
      pending.marks = memory.tensor_at(request["on_stream"]["marks"], DType::uint8,
                                       {std::ssize(pending.calls)}, site, nullptr);
    }
    if (!request["is_batch"] && detail::type_of(pending.calls.at(0).kind).is_point_to_point()) {
      route_transfer(pending, request, reply);
    } else {
      pending.queue = groups_->queue_for(request);
    }
    if (pending.queue) issue(pending, request);
  } catch (...) {
    context_->dispatcher().place_next(nullptr);
    forget(pending);
    throw;
  }
  reply.fields["work"] = pending.number;
  if (pending.action != 0)
    reply.fields["stream"] = first_group_stream + Access::state(pending.queue->group)->stream;
  if (reply.fields.contains("is_buffered")) finish_buffered_sends(*pending.queue, site);
}

void CallService::route_transfer(Pending& pending, const Request& request, Message& reply) {
  const Json& given = request["calls"][0];
  const ProcessGroup& group = groups_->group_in(request);
  Pending::Call& call = pending.calls.front();
  int& peer = call.arguments.peer;
  if (!library_in(request).has_tags) {
    // The engine refuses a peer that is none, in the group's own terms.
    // A communicator that was made at once carries the transfers too.
    const bool is_eager = !request["nccl"].is_null() && request["nccl"].at("is_eager");
    const bool is_a_peer = !is_eager && peer != group.rank() && peer >= 0 && peer < group.size();
    pending.queue = is_a_peer ? groups_->queue_with(peer, request) : groups_->queue_for(request);
    if (is_a_peer) peer = groups_->rank_in_pair(peer, request);
    return;
  }

  const bool sends = !call.inputs.empty();
  bool is_for_any_source = false;
  pending.channel = fmt::format("{} {} {}", request.text("group_name"), sends ? peer : group.rank(),
                                topic_of(given, false));
  if (sends) {
    is_for_any_source = mail_->post_send(pending.channel, group.rank());
  } else if (!given["peer"].is_null()) {
    mail_->post_receive(pending.channel, peer);
  } else {
    pending.ticket = std::make_shared<Ticket>(Ticket{context_});
    pending.ticket->sender = mail_->post_ticket(pending.channel, pending.ticket);
    if (!pending.ticket->sender) {
      pending.request.fields = request.fields;
      unmatched_.emplace(pending.channel, pending.number);
      return;
    }
    reply.fields["sender"] = peer = *pending.ticket->sender;
  }
  if (is_for_any_source) {
    // A rank makes no call while it waits in another, so the receiver may not get to this one.
    pending.tensors = call.inputs = {private_copy_of(call.inputs.front(), request.options.site)};
    reply.fields["is_buffered"] = true;
  }
  pending.queue = groups_->queue_on(topic_of(given, is_for_any_source), sends, peer, request);
  peer = groups_->rank_in_pair(peer, request);
}

void CallService::issue(Pending& pending, const Request& request) {
  Queue& queue = *pending.queue;
  gpus_->place_call(request, queue.group);
  const bool is_on_stream = !request["on_stream"].is_null();
  if (is_on_stream && queue.has_failed) {
    throw BackendError(fmt::format("{} communicator was aborted", request.text("library")),
                       request.options.site);
  }
  const auto tell_of_handling = [&] {
    if (request["handling"].is_null()) return;
    const detail::Failure handled{.message = request.text("handling")};
    context_->emit(detail::CleaningUp{&handled});
  };
  if (!request["nccl"].is_null() && !queue.has_failed && !pending.calls.empty()) {
    for (const Pending::Call& call : pending.calls)
      SetUp::need(queue, call.kind, call.arguments.peer);
    if (!queue.is_made) tell_of_handling();
    set_up_.make(queue, request);
    set_up_.connect(queue, request);
  }
  tell_of_handling();

  pending.on_failure = on_failure_in(request);
  CallOptions options = request.options;
  if (pending.on_failure == OnFailure::keep_waiting) options.timeout = no_timeout;
  // Two captures fit a std::function without an allocation, which a stopped rank would leak.
  const auto issue_each = [&pending, &options] {
    for (Pending::Call& call : pending.calls) {
      call.arguments.inputs = call.inputs;
      call.arguments.outputs = call.outputs;
      call.arguments.input_splits = call.input_splits;
      call.arguments.output_splits = call.output_splits;
      pending.work = detail::issue_call(pending.queue->group, call.kind, call.arguments, options);
    }
  };
  if (is_on_stream) place_on_stream(pending, request);
  if (request["is_batch"]) {
    pending.work = queue.group.batch_async(issue_each, options);
  } else {
    issue_each();
  }
  Access::state(pending.work)->on_finish = detail::Callback::to<&Pending::on_finish>(&pending);
  take_marks(pending);
  if (is_on_stream) return;
  queue.calls.insert(pending.number);
  pending.scopes = {"", scope_of_group(request)};
  for (const std::string& scope : pending.scopes) issued_.emplace(scope, pending.number);
}

void CallService::await_sender(const Request& request, Message& reply) {
  Pending& wanted = pending_.at(request.number("work"));
  try {
    while (!wanted.queue) {
      const auto oldest = unmatched_.lower_bound({wanted.channel, 0});
      Pending& first = pending_.at(oldest->second);
      first.ticket->await_sender(request.options);
      if (!first.ticket->sender) return;
      const int sender = *first.ticket->sender;
      const Request original(first.request);
      first.queue =
          groups_->queue_on(topic_of(original["calls"][0], true), false, sender, original);
      first.calls.front().arguments.peer = groups_->rank_in_pair(sender, original);
      unmatched_.erase(oldest);
      issue(first, original);
      if (first.early_read) Access::state(first.tensors.front())->read(*first.early_read);
    }
  } catch (const Error&) {
    // Its ticket goes with it, or else it would take a send that is meant for a later receive.
    forget(wanted);
    throw;
  }
  reply.fields["sender"] = wanted.ticket->sender.value_or(-1);
}

void CallService::finish(Pending& pending, Site site, bool is_abandoned, Json& error) {
  RANKSIM_ASSERT(*pending.queue->calls.begin() == pending.number);
  try {
    detail::WorkState& work = *Access::state(pending.work);
    context_->dispatcher().block_until_finished(work, site);
    // One that the program can no longer wait for is left to the check for races, unless it failed.
    // A request is for one group, so its work has at most one part.
    if (!is_abandoned || (!work.parts.empty() && work.parts.front().operation.failure))
      pending.work.wait(site);
  } catch (const Error& failure) {
    if (dynamic_cast<const UsageError*>(&failure) == nullptr)
      error["is_first"] = !std::exchange(pending.queue->has_failed, true);
    forget(pending);
    throw;
  }
  forget(pending);
}

void CallService::finish_buffered_sends(Queue& queue, Site site) {
  while (!queue.calls.empty() && pending_.at(*queue.calls.begin()).work.done(site)) {
    try {
      Json unheard;
      finish(pending_.at(*queue.calls.begin()), site, false, unheard);
    } catch (const CommError&) {  // NOLINT(bugprone-empty-catch): its receiver hears of it
    }
  }
}

void CallService::forget(const Pending& pending) {
  const std::int64_t number = pending.number;
  if (pending.queue) pending.queue->calls.erase(number);
  for (const std::string& scope : pending.scopes) issued_.erase({scope, number});
  unmatched_.erase({pending.channel, number});
  pending_.erase(number);
}

void CallService::name_oldest(const Request& request, Message& reply) const {
  std::string scope;
  if (request.fields.contains("group")) {
    groups_->group_in(request);  // It rejects one that is gone.
    scope = scope_of_group(request);
  }
  const auto oldest = issued_.lower_bound({scope, 0});
  if (oldest != issued_.end() && oldest->first == scope) reply.fields["work"] = oldest->second;
}

bool CallService::serve(const Request& request, SharedMemory& memory, Message& reply) {
  const auto pending = [&]() -> Pending& { return pending_.at(request.number("work")); };
  const Site site = request.options.site;
  for (const std::int64_t number : std::exchange(delivered_, {})) pending_.erase(number);
  if (request.op == "issue") {
    accept(request, memory, reply);
  } else if (request.op == "make_communicator" || request.op == "split_communicator") {
    serve_set_up(request);
  } else if (request.op == "await") {
    await_on_stream(request);
  } else if (request.op == "earlier" || request.op == "finish") {
    const std::int64_t first = *pending().queue->calls.begin();
    if (first != pending().number) reply.fields["earlier"] = first;
    if (reply.fields.contains("earlier") || request.op == "earlier") return true;
    if (pending().ticket) reply.fields["sender"] = pending().ticket->sender.value_or(-1);
    // The client has compared checksums, and the run hears of it as of any other write.
    for (const std::size_t index : request["written"])
      Access::state(pending().tensors.at(index))->write(site);
    finish(pending(), site, request["is_abandoned"], reply.fields["error"]);
  } else if (request.op == "oldest") {
    name_oldest(request, reply);
  } else if (request.op == "await_sender") {
    await_sender(request, reply);
  } else if (request.op == "poll") {
    const bool is_done = pending().work.done(site);
    reply.fields["is_done"] = is_done;
  } else if (request.op == "read" && !pending().queue) {
    pending().early_read = site;
  } else if (request.op == "read") {
    Access::state(pending().tensors.at(request["tensor"]))->read(site);
  } else if (request.op == "limit") {
    pending().is_limited = true;
    context_->dispatcher().limit(*Access::state(pending().work), request.options);
  } else {
    return false;
  }
  return true;
}

}  // namespace ranksim::bridge
