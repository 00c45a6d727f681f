#include "harness/replay/call_rules.hpp"

#include <tuple>

namespace ranksim::harness {
namespace {

using namespace detail;

/// Far beyond any memory, and far from overflow.
constexpr std::int64_t call_bytes_max = std::int64_t{1} << 50U;

int count_of_blocks(Blocks blocks, bool is_root, int size) {
  if (blocks == Blocks::per_rank || (blocks == Blocks::per_rank_at_root && is_root)) return size;
  return blocks == Blocks::one ? 1 : 0;
}

void require_counts(const step::Call& call, int place, int size) {
  const CallKind kind = call.kind;
  const bool coalesces = type_of(kind).coalesces;
  expect_that(call.parts == 1 || (coalesces && call.parts > 1), "{} to have 1 part{}, got {}",
              name_of(kind), coalesces ? " or more" : "", call.parts);
  const int inputs = count_of_blocks(type_of(kind).input, call.peer == place, size);
  const int outputs = count_of_blocks(type_of(kind).output, call.peer == place, size);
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
  if (type_of(kind).peer != PeerRole::none) {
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
