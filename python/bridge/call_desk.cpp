#include "python/bridge/call_desk.hpp"

#include <algorithm>

#include "core/group/dispatcher.hpp"
#include "core/group/work_state.hpp"
#include "core/support/reject.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::python {
namespace {

using Tensors = ProcessGroup::Tensors;

ReduceOp op_in(const Json& call) {
  if (!call.contains("reduction")) return {};
  const auto& name = call["reduction"].get_ref<const std::string&>();
  for (int kind = 0; kind <= static_cast<int>(ReduceOp::Kind::bxor); ++kind) {
    const ReduceOp op{static_cast<ReduceOp::Kind>(kind), call.value("factor", 1.0)};
    if (name_of(op) == name) return op;
  }
  detail::reject({}, "there is no reduction {}", name);
}

/// One call of a request. A call that works in place has its tensor as its input.
struct Order {
  Order(const Json& call, const std::vector<Mirror::Loan>& loans)
      : kind(call.at("kind").get_ref<const std::string&>()),
        op(op_in(call)),
        peer(call.value("peer", 0)),
        input_splits(call.value("input_splits", ProcessGroup::Splits())),
        output_splits(call.value("output_splits", ProcessGroup::Splits())) {
    for (const std::size_t index : call.at("inputs")) inputs.push_back(loans.at(index).tensor);
    for (const std::size_t index : call.at("outputs")) outputs.push_back(loans.at(index).tensor);
  }

  Work issue(const ProcessGroup& on, const CallOptions& how) const {
    if (kind == "all_reduce") return on.all_reduce_async(inputs.at(0), op, how);
    if (kind == "reduce") return on.reduce_async(inputs.at(0), peer, op, how);
    if (kind == "broadcast") return on.broadcast_async(inputs.at(0), peer, how);
    if (kind == "all_gather") return on.all_gather_async(outputs, inputs.at(0), how);
    if (kind == "all_gather_single") return on.all_gather_async(outputs.at(0), inputs.at(0), how);
    if (kind == "reduce_scatter") return on.reduce_scatter_async(outputs.at(0), inputs, op, how);
    if (kind == "reduce_scatter_single")
      return on.reduce_scatter_async(outputs.at(0), inputs.at(0), op, how);
    if (kind == "gather") return on.gather_async(outputs, inputs.at(0), peer, how);
    if (kind == "gather_single")
      return on.gather_async(outputs.empty() ? Tensor() : outputs[0], inputs.at(0), peer, how);
    if (kind == "scatter") return on.scatter_async(outputs.at(0), inputs, peer, how);
    if (kind == "all_to_all") return on.all_to_all_async(outputs, inputs, how);
    if (kind == "all_to_all_single")
      return on.all_to_all_async(outputs.at(0), inputs.at(0), output_splits, input_splits, how);
    if (kind == "send") return on.send_async(inputs.at(0), peer, how);
    if (kind == "recv") return on.recv_async(outputs.at(0), peer, how);
    if (kind == "barrier") return on.barrier_async(how);
    detail::reject(how.site, "there is no call {}", kind);
  }

  std::string_view kind;
  ReduceOp op;
  int peer;
  ProcessGroup::Splits input_splits;
  ProcessGroup::Splits output_splits;
  Tensors inputs;
  Tensors outputs;
};

Work issue_calls(const ProcessGroup& group, const Request& request,
                 const std::vector<Mirror::Loan>& loans) {
  std::vector<Order> orders;
  const detail::FreeIfStopped guard(orders);
  for (const Json& call : request["calls"]) orders.emplace_back(call, loans);
  if (!request["is_batch"]) return orders.at(0).issue(group, request.options);
  // Two captures fit a std::function without an allocation, which a stopped rank would leak.
  const std::pair target(&group, &request.options);
  return group.batch_async(
      [&orders, &target] {
        for (const Order& order : orders) order.issue(*target.first, *target.second);
      },
      request.options);
}

}  // namespace

std::int64_t CallDesk::issue(const Request& request) {
  const std::int64_t number = ++issued_;
  Flight& flight = flights_[number];
  if (!request["handling"].is_null()) {
    const detail::Failure handled{.message = request.text("handling")};
    context_->emit(detail::CleaningUp{&handled});
  }
  try {
    for (const Json& tensor : request["tensors"]) {
      flight.loans.push_back(
          mirror_.lend(tensor, request.blobs.at(flight.loans.size()), request.options.site));
    }
    flight.work = issue_calls(groups_->group_in(request), request, flight.loans);
  } catch (...) {
    forget(number);
    throw;
  }
  return number;
}

void CallDesk::wait(const Request& request, Message& reply) {
  const std::int64_t number = request.number("work");
  const Site site = request.options.site;
  const Flight& flight = flights_.at(number);
  // The process has compared checksums, and the run hears of it as of any other write.
  for (const std::size_t index : request["written"])
    detail::Access::state(flight.loans.at(index).tensor)->write(site);
  try {
    detail::WorkState& work = *detail::Access::state(flight.work);
    context_->dispatcher().block_until_finished(work, site);
    // One that the program can no longer wait for is left to the check for races, unless it failed.
    const auto has_failed = [](const auto& part) { return part.operation.failure.has_value(); };
    if (!request["is_abandoned"] || std::ranges::any_of(work.parts, has_failed))
      flight.work.wait(site);
  } catch (...) {
    forget(number);
    throw;
  }
  for (const Mirror::Loan& loan : flight.loans) {
    if (loan.is_output) reply.blobs.push_back(Mirror::bytes_of(loan));
  }
  forget(number);
}

void CallDesk::forget(std::int64_t number) {
  for (const Mirror::Loan& loan : flights_.at(number).loans) mirror_.release(loan);
  flights_.erase(number);
}

bool CallDesk::serve(const Request& request, Message& reply) {
  const auto work = [&]() -> const Work& { return flights_.at(request.number("work")).work; };
  if (request.op == "issue") {
    const std::int64_t number = issue(request);
    reply.fields["work"] = number;
  } else if (request.op == "wait") {
    wait(request, reply);
  } else if (request.op == "poll") {
    const bool is_done = work().done(request.options.site);
    reply.fields["is_done"] = is_done;
  } else if (request.op == "read") {
    const Mirror::Loan& loan = flights_.at(request.number("work")).loans.at(request["loan"]);
    detail::Access::state(loan.tensor)->read(request.options.site);
  } else if (request.op == "limit") {
    context_->dispatcher().limit(*detail::Access::state(work()), request.options);
  } else {
    return false;
  }
  return true;
}

}  // namespace ranksim::python
