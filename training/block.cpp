#include "training/block.hpp"

#include "core/context/rank_context.hpp"
#include "core/group/dispatcher.hpp"
#include "core/support/assert.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {

BlockScope::BlockScope(Caller caller, std::string terms)
    : context_(&RankContext::require(caller.name, caller.site)) {
  context_->dispatcher().require_no_batch(caller, "it waits for its collectives");
  context_->dispatcher().set_block(caller.name, std::move(terms));
  context_->emit(ScopeEntered{caller.name});
}

BlockScope::~BlockScope() {
  context_->dispatcher().set_block({}, {});
  context_->emit(ScopeLeft{});
}

void require_wide_float(const TensorState& tensor, Caller caller, std::string_view role) {
  if (is_floating_point(tensor.dtype) && size_of(tensor.dtype) > 1) return;
  caller.reject("expected {} to be float16, bfloat16, float32 or float64, got {}", role,
                name_of(tensor.dtype));
}

void require_shape(const TensorState& tensor, const Shape& shape, Caller caller,
                   std::string_view role) {
  if (tensor.shape == shape) return;
  caller.reject("expected {} to have the shape {}, got {}", role, format_list(shape),
                format_list(tensor.shape));
}

void require_device(const TensorState& tensor, const Device& device, Caller caller,
                    std::string_view role) {
  if (&tensor.device() == &device) return;
  caller.reject("expected {} on the {} device, got it on the {} device", role, device.name(),
                tensor.device().name());
}

std::size_t resolve_dim(int dim, const Shape& shape, Caller caller) {
  const std::int64_t count = std::ssize(shape);
  if (count == 0) caller.reject("expected a tensor with dimensions, got a 0-D one");
  if (dim < -count || dim >= count) {
    caller.reject("expected a dim from {} to {} for the shape {}, got {}", -count, count - 1,
                  format_list(shape), dim);
  }
  return static_cast<std::size_t>(dim < 0 ? dim + count : dim);
}

Tensor allocate_zeros(const Device& device, Shape shape, DType dtype, Caller caller) {
  Tensor tensor = allocate_tensor(device, std::move(shape), dtype, caller);
  const TensorState& state = *Access::state(tensor);
  device.fill(state.data(), dtype, {}, state.count);
  return tensor;
}

Operand operand_of(const Tensor& tensor, const Box& box, std::int64_t first) {
  const TensorState& state = *Access::state(tensor);
  RANKSIM_ASSERT(first + volume(box) <= state.count);
  return {offset_by(state.data(), first * size_of(state.dtype)), state.dtype, box};
}

}  // namespace ranksim::detail
