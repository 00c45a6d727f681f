#include "harness/state/call_pattern.hpp"

#include "core/tensor/tensor_state.hpp"

namespace ranksim::harness {

using namespace detail;

CallPattern::CallPattern(const Call& call)
    : kind_(call.kind),
      dtype_(call.dtype),
      op_(call.op),
      meta_(call.meta),
      root_(call.peer),
      inputs_(call.inputs.size()),
      outputs_(call.outputs.size()),
      count_(call.outputs.empty() ? 0 : call.outputs.front().count),
      site_(call.site),
      made_by_(call.made_by.data()),
      block_terms_(call.block_terms),
      plan_(call.plan) {}

std::optional<CallPattern> CallPattern::of(const Call& call) {
  if (!call.is_blocking || call.type().is_pairwise() || is_point_to_point(call.kind))
    return std::nullopt;
  CallPattern pattern(call);
  if (!pattern.fits(call)) return std::nullopt;
  return pattern;
}

bool CallPattern::fits(const Call& call) const {
  if (!call.is_blocking || call.parts != 1 || call.fused != 1 || !call.members.empty() ||
      call.kind != kind_ || call.dtype != dtype_ || call.op != op_ || call.meta != meta_ ||
      call.peer != root_ || call.inputs.size() != inputs_ || call.outputs.size() != outputs_ ||
      call.site.file != site_.file || call.site.line != site_.line || call.plan != plan_ ||
      call.made_by.data() != made_by_ || call.block_terms != block_terms_)
    return false;
  bool is_plain = true;
  for (const Buffer& block : call.inputs) is_plain &= block.count == count_;
  for (const Buffer& block : call.outputs) is_plain &= block.count == count_;
  for (const Tensor& tensor : call.read) is_plain &= Access::state(tensor)->label.empty();
  for (const Tensor& tensor : call.written) is_plain &= Access::state(tensor)->label.empty();
  return is_plain;
}

}  // namespace ranksim::harness
