#include "training/block.hpp"

#include "core/context/rank_context.hpp"
#include "core/group/dispatcher.hpp"
#include "core/support/assert.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {

BlockScope::BlockScope(Caller caller, std::string terms) {
  RankContext& context = RankContext::require(caller.name, caller.site);
  if (context.dispatcher().in_batch()) {
    reject(caller.site, "{}: expected a call outside a batch, since it waits for its collectives",
           caller.name);
  }
  context_ = &context;
  context.dispatcher().set_block(caller.name, std::move(terms));
  context.emit(ScopeEntered{caller.name});
}

BlockScope::~BlockScope() {
  context_->dispatcher().set_block({}, {});
  context_->emit(ScopeLeft{});
}

void require_wide_float(const TensorState& tensor, Caller caller, std::string_view role) {
  if (is_floating_point(tensor.dtype) && size_of(tensor.dtype) > 1) return;
  reject(caller.site, "{}: expected {} to be float16, bfloat16, float32 or float64, got {}",
         caller.name, role, name_of(tensor.dtype));
}

void require_shape(const TensorState& tensor, const Shape& shape, Caller caller,
                   std::string_view role) {
  if (tensor.shape == shape) return;
  reject(caller.site, "{}: expected {} to have the shape {}, got {}", caller.name, role,
         format_list(shape), format_list(tensor.shape));
}

void require_device(const TensorState& tensor, const Device& device, Caller caller,
                    std::string_view role) {
  if (&tensor.device() == &device) return;
  reject(caller.site, "{}: expected {} on the {} device, got it on the {} device", caller.name,
         role, device.name(), tensor.device().name());
}

std::size_t resolve_dim(int dim, const Shape& shape, Caller caller) {
  const std::int64_t count = std::ssize(shape);
  if (count == 0)
    reject(caller.site, "{}: expected a tensor with dimensions, got a 0-D one", caller.name);
  if (dim < -count || dim >= count) {
    reject(caller.site, "{}: expected a dim from {} to {} for the shape {}, got {}", caller.name,
           -count, count - 1, format_list(shape), dim);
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
