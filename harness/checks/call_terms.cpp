#include "harness/checks/call_terms.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "core/model/plan_summary.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {

using namespace detail;

CallTerms::CallTerms(const Call& call)
    : kind(call.kind == CallKind::recv ? CallKind::send : call.kind),
      dtype(call.dtype),
      meta(call.meta),
      op(call.op.kind),
      root(is_point_to_point(call.kind) ? Call::no_peer : call.peer),
      list(call.members.begin(), call.members.end()),
      fused(call.fused),
      variables(call.plan ? call.plan->variables : std::string()),
      of_block(call.block_terms) {
  // The check compares those sizes apart.
  if (call.type().is_pairwise()) return;

  const bool by_inputs = call.outputs.empty() || is_wide(call.type().input);
  const std::span<const Buffer> side = by_inputs ? call.inputs : call.outputs;
  if (side.empty()) return;
  count = call.block_count(side, 0);
  bool is_even = true;
  for (int block = 1; block < call.blocks(side); ++block)
    is_even &= call.block_count(side, block) == count;
  if (!is_even) {
    count = 0;
    for (int block = 0; block < call.blocks(side); ++block)
      list.push_back(call.block_count(side, block));
  }
  for (std::size_t part = 0; call.parts > 1 && std::cmp_less(part, call.parts); ++part) {
    parts.push_back(side[part].count);
  }
}

CallTerms::Respect CallTerms::difference_from(const CallTerms& other) const {
  if (kind != other.kind) return Respect::collective;
  if (dtype != other.dtype) return Respect::dtype;
  if (kind == CallKind::new_group && list != other.list) return Respect::members;
  if (count != other.count || list != other.list) return Respect::count;
  if (meta != other.meta) return Respect::device;
  if (parts != other.parts) return Respect::tensor_sizes;
  if (op != other.op) return Respect::op;
  if (root != other.root) return Respect::root;
  if (fused != other.fused) return Respect::batching;
  return variables != other.variables ? Respect::tuning : Respect::tensors;
}

std::string_view CallTerms::noun_for(Respect difference) {
  constexpr auto nouns = std::to_array<std::string_view>({"collective", "dtype", "device",
                                                          "members", "count", "tensor sizes", "op",
                                                          "root", "batching", "plan", "tensors"});
  return nouns.at(static_cast<std::size_t>(difference));
}

std::string CallTerms::describe(Respect difference) const {
  switch (difference) {
    case Respect::collective: return std::string(name_of(kind));
    case Respect::dtype: return std::string(name_of(dtype));
    case Respect::device: return meta ? "a meta tensor" : "a real tensor";
    case Respect::members: return format_list(list);
    case Respect::count:
      return list.empty() ? count_of(count, "element") : "blocks of " + format_list(list);
    case Respect::tensor_sizes: return parts.empty() ? "one tensor" : format_list(parts);
    case Respect::op: return std::string(name_of(ReduceOp{op}));
    case Respect::batching:
      return fused == 1 ? "on its own" : fmt::format("in a batch of {} collectives", fused);
    case Respect::tuning: return variables.empty() ? "NCCL's own choice" : variables;
    case Respect::tensors: return of_block.empty() ? "the program's own" : of_block;
    case Respect::root: break;
  }
  return fmt::format("root {}", root);
}

}  // namespace ranksim::harness
