#pragma once

#include <array>
#include <string_view>

#include "core/support/tables.hpp"
#include "harness/replay/steps.hpp"

// The stored names of steps and of their fields, once for both reading and writing.
// `io.need(name, field)` is always there. `io.may(name, field, fallback)` is left out at its
// fallback.
namespace ranksim::harness::step {

/// In the order of `Step::Action`.
inline constexpr std::array<std::string_view, std::variant_size_v<Step::Action>> names{
    "issue",   "wait",        "raise",       "join",         "leave",  "label", "abort",
    "regroup", "enter_scope", "leave_scope", "fail_check",   "reject", "skip",  "clean_up",
    "replica", "samples",     "remainder",   "sampler_gone", "throw",  "end",   "strike",
    "group",   "restart",     "stop",        "overflow"};

// Each in the order of its enum.
constexpr auto names_of(detail::CallKind) { return detail::names_in(detail::call_types); }
constexpr auto names_of(DType) {
  return std::to_array<std::string_view>({"bool", "int8", "uint8", "int32", "uint32", "int64",
                                          "uint64", "float8_e4m3", "float8_e5m2", "float16",
                                          "bfloat16", "float32", "float64"});
}
constexpr auto names_of(ReduceOp::Kind) {
  return std::to_array<std::string_view>({"sum", "product", "min", "max", "avg", "premul_sum"});
}
constexpr auto names_of(detail::ErrorKind) {
  return std::to_array<std::string_view>(
      {"usage", "timeout", "network", "store", "backend", "foreign"});
}
constexpr auto names_of(detail::Failure::Cause) {
  return std::to_array<std::string_view>({"other", "cannot_listen", "late_to_regroup"});
}
constexpr auto names_of(detail::WaitBegan::Reason) {
  return std::to_array<std::string_view>({"compute", "call", "poll", "store", "socket"});
}
constexpr auto names_of(detail::RemainderAsked::Kind) {
  return std::to_array<std::string_view>({"padding", "dropped"});
}
constexpr auto names_of(detail::RunStopped::Reason) {
  return std::to_array<std::string_view>(
      {"nothing_can_move", "time_limit", "event_limit", "interrupted", "spinning"});
}

/// `It` is const for writing.
template <class It, class... Kinds>
concept Is = (std::is_same_v<std::remove_const_t<It>, Kinds> || ...);

void fields(auto& io, Is<detail::Failure> auto& it) {
  io.need("kind", it.kind);
  io.need("message", it.message);
  io.may("cause", it.cause, detail::Failure::Cause::other);
  io.may("type", it.type);
  io.may("peer", it.peer, detail::no_rank);
  io.may("site", it.site);
}

void fields(auto& io, Is<Call> auto& it) {
  io.need("call", it.kind);
  io.may("dtype", it.dtype, DType::uint8);
  io.may("meta", it.meta);
  io.may("op", it.op.kind, ReduceOp::Kind::sum);
  io.may("factor", it.op.factor, 1.0);
  io.may("peer", it.peer, detail::Call::no_peer);
  io.may("parts", it.parts, 1);
  io.may("inputs", it.inputs);
  io.may("outputs", it.outputs);
  io.may("read_labels", it.read_labels);
  io.may("written_labels", it.written_labels);
  io.may("color", it.color);
  io.may("key", it.key);
  io.may("members", it.members);
  io.may("made_by", it.made_by);
  io.may("block_terms", it.block_terms);
  io.may("site", it.site);
}

void fields(auto& io, Is<Issue> auto& it) {
  io.need("number", it.number);
  io.need("group", it.group);
  io.may("timeout_ns", it.timeout, no_timeout);
  io.may("finished_ns", it.finished);
  io.may("error", it.error);
  io.need("calls", it.calls);
}

void fields(auto& io, Is<Wait> auto& it) {
  io.need("reason", it.reason);
  io.may("until_ns", it.until);
  io.may("deadline_ns", it.deadline, no_timeout);
  io.may("number", it.number);
  io.may("what", it.what);
  io.may("peer", it.peer, detail::no_rank);
  io.may("unwinding", it.unwinding);
  io.may("failed", it.failed);
  io.may("site", it.site);
}

void fields(auto& io, Is<Raise, Abort> auto& it) {
  io.need("group", it.group);
  io.may("site", it.site);
}

void fields(auto& io, Is<Join, Leave, Regroup> auto& it) { io.need("group", it.group); }

void fields(auto& io, Is<Label> auto& it) {
  io.need("group", it.group);
  io.need("label", it.label);
}

void fields(auto& io, Is<EnterScope> auto& it) { io.need("name", it.name); }

void fields(auto& io, Is<FailCheck, Reject, Skip> auto& it) {
  io.need("message", it.message);
  io.may("site", it.site);
}

void fields(auto& io, Is<CleanUp> auto& it) { io.may("handling", it.handling); }

void fields(auto& io, Is<Replica> auto& it) {
  io.need("group", it.group);
  io.may("label", it.label);
  io.need("dtype", it.dtype);
  io.need("shape", it.shape);
  io.need("bytes", it.bytes);
  io.may("hashed", it.is_hashed);
  io.may("site", it.site);
  io.may("holders", it.holders);
}

void fields(auto& io, Is<Samples> auto& it) {
  io.need("sampler", it.sampler);
  io.need("size", it.partition.size);
  io.need("replicas", it.partition.replicas);
  io.need("share", it.share);
  io.need("epoch", it.partition.epoch);
  io.need("shuffle", it.partition.options.shuffle);
  io.need("seed", it.partition.options.seed);
  io.need("drop_last", it.partition.options.drop_last);
  io.need("pad", it.partition.options.pad);
  io.need("contiguous", it.partition.options.contiguous);
  io.may("made_at", it.made_at);
  io.may("site", it.site);
}

void fields(auto& io, Is<detail::RemainderAsked> auto& it) {
  io.need("sampler", it.sampler);
  io.need("size", it.size);
  io.need("kind", it.kind);
  io.may("made_at", it.made_at);
}

void fields(auto& io, Is<detail::SamplerGone> auto& it) { io.need("sampler", it.sampler); }

void fields(auto& io, Is<Throw> auto& it) { io.need("error", it.error); }

void fields(auto& io, Is<Strike> auto& it) {
  io.may("fault", it.fault);
  io.may("accident", it.accident);
  io.may("resumed_ns", it.resumed);
}

void fields(auto& io, Is<Group> auto& it) {
  io.need("group", it.group);
  io.need("members", it.members);
}

void fields(auto& io, Is<detail::RunStopped> auto& it) {
  io.need("reason", it.reason);
  io.may("spinner", it.spinner, detail::no_rank);
}

void fields(auto&, Is<LeaveScope, End, Restart, Overflow> auto&) {}

}  // namespace ranksim::harness::step
