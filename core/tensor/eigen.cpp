#include <ranksim/eigen.hpp>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim::detail {

void* mappable_memory(const Tensor& tensor, DType dtype, int dimensions, Site site) {
  const Caller caller{dimensions == any_dimensions ? "as_vector" : "as_matrix", site};
  const TensorState& state = state_of(tensor, caller);
  if (&state.device() != &host_device()) {
    reject(site, "{}: expected a tensor on the host device, got one on the {} device", caller.name,
           state.device().name());
  }
  if (state.dtype != dtype) {
    reject(site, "{}: expected a tensor of {}, got {}", caller.name, name_of(dtype),
           name_of(state.dtype));
  }
  if (dimensions != any_dimensions && std::ssize(state.shape) != dimensions) {
    reject(site, "{}: expected {}, got the shape {}", caller.name,
           count_of(dimensions, "dimension"), format_list(state.shape));
  }
  return state.expose();
}

}  // namespace ranksim::detail
