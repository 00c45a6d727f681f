#include "harness/replay/call_rules.hpp"

#include <tuple>

namespace ranksim::harness {
namespace {

using namespace detail;

/// Far beyond any memory, and far from overflow.
constexpr std::int64_t call_bytes_max = std::int64_t{1} << 50U;

/// How many blocks the inputs and the outputs have.
std::pair<int, int> blocks_of(const step::Call& call, int place, int size) {
  const int at_root = call.peer == place ? size : 0;
  switch (call.kind) {
    case CallKind::all_reduce:
    case CallKind::reduce:
    case CallKind::broadcast:
    case CallKind::recv: return {0, 1};
    case CallKind::send: return {1, 0};
    case CallKind::all_gather: return {1, size};
    case CallKind::reduce_scatter: return {size, 1};
    case CallKind::gather: return {1, at_root};
    case CallKind::scatter: return {at_root, 1};
    case CallKind::all_to_all: return {size, size};
    case CallKind::barrier:
    case CallKind::split:
    case CallKind::new_group:
    case CallKind::subgroup: break;
  }
  return {0, 0};
}

void require_counts(const step::Call& call, int place, int size) {
  const CallKind kind = call.kind;
  const bool coalesces = kind == CallKind::all_reduce || kind == CallKind::broadcast ||
                         kind == CallKind::all_gather || kind == CallKind::reduce_scatter;
  expect_that(call.parts == 1 || (coalesces && call.parts > 1), "{} to have 1 part{}, got {}",
              name_of(kind), coalesces ? " or more" : "", call.parts);
  const auto [inputs, outputs] = blocks_of(call, place, size);
  const std::int64_t parts = call.parts;
  expect_that(
      std::ssize(call.inputs) == inputs * parts && std::ssize(call.outputs) == outputs * parts,
      "{} to have {} inputs and {} outputs, got {} and {}", name_of(kind), inputs * parts,
      outputs * parts, call.inputs.size(), call.outputs.size());
  std::int64_t room = call_bytes_max / size_of(call.dtype);
  for (const auto* side : {&call.inputs, &call.outputs}) {
    for (const std::int64_t count : *side) {
      expect_that(count >= 0 && count <= room,
                  "counts of 0 or more, and 2^50 bytes at most in all, got {}", count);
      room -= count;
    }
  }
}

void require_arguments(const step::Call& call, int size) {
  const CallKind kind = call.kind;
  if (is_point_to_point(kind) || kind == CallKind::reduce || kind == CallKind::broadcast ||
      kind == CallKind::gather || kind == CallKind::scatter) {
    expect_that(call.peer >= 0 && call.peer < size, "{} to have a peer from 0 to {}, got {}",
                name_of(kind), size - 1, call.peer);
  }
  const bool is_wide_float = is_floating_point(call.dtype) && size_of(call.dtype) > 1;
  expect_that((call.op.kind != ReduceOp::Kind::premul_sum || is_wide_float) &&
                  (call.op.kind != ReduceOp::Kind::avg || call.dtype != DType::boolean),
              "an op that {} has, got {}", name_of(call.dtype), name_of(call.op));
}

}  // namespace

void require_issuable(const std::vector<step::Call>& calls, int place, int size) {
  expect_that(!calls.empty(), "1 call or more");
  using Message = std::tuple<std::int64_t, DType, bool>;
  std::vector<Message> sent_to_self;
  std::vector<Message> received_from_self;
  for (const step::Call& call : calls) {
    require_arguments(call, size);
    require_counts(call, place, size);
    if (call.peer != place) continue;
    if (call.kind == CallKind::send)
      sent_to_self.emplace_back(call.inputs[0], call.dtype, call.meta);
    if (call.kind == CallKind::recv)
      received_from_self.emplace_back(call.outputs[0], call.dtype, call.meta);
  }
  expect_that(sent_to_self == received_from_self, "a rank to receive just what it sends itself");
}

}  // namespace ranksim::harness
