#include "core/group/undefined_outputs.hpp"

#include "core/model/remark.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::detail {
namespace {

void note_undefined(Extent extent, MemoryUndefined::Cause cause, const RankContext& context,
                    GroupId group, const Call& call) {
  context.job().has_undefined_data = true;
  context.remark({context.rank(), MemoryUndefined{extent, cause, call.site, &call, group}});
}

}  // namespace

void note_failed_outputs(const RankContext& context, GroupId group, const Operation& operation) {
  // The backend has refused it, and has touched nothing.
  if (operation.failure->kind == ErrorKind::usage) return;
  for (const Call& call : operation.calls) {
    for (const Tensor& tensor : call.written) {
      if (const TensorState* const output = Access::state(tensor).get();
          output != nullptr && output->is_followed())
        note_undefined(output->extent(), MemoryUndefined::Cause::failed_call, context, group, call);
    }
  }
}

void note_rest_of_input(const RankContext& context, GroupId group, const Call& call) {
  // With a list of inputs, each block is a tensor of its own, and stays as it was.
  if (call.read.size() != call.written.size()) return;
  for (std::size_t index = 0; index < call.read.size(); ++index) {
    const TensorState& input = *Access::state(call.read[index]);
    const Extent all = input.extent();
    const Extent own = Access::state(call.written[index])->extent();
    if (!input.is_followed() || !all.overlaps(own)) continue;
    for (const Extent rest :
         {Extent{all.space, all.begin, own.begin}, Extent{all.space, own.end, all.end}}) {
      if (rest.begin < rest.end)
        note_undefined(rest, MemoryUndefined::Cause::rest_of_input, context, group, call);
    }
  }
}

}  // namespace ranksim::detail
