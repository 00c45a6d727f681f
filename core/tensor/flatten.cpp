#include <ranksim/flatten.hpp>

#include "core/support/text.hpp"
#include "core/tensor/tensor_state.hpp"

namespace ranksim {

using namespace detail;

namespace {

std::int64_t total_count(const std::vector<Tensor>& tensors, Caller caller) {
  if (tensors.empty()) caller.reject("expected 1 tensor or more, got an empty list");
  std::int64_t total = 0;
  for (const Tensor& tensor : tensors) {
    if (__builtin_add_overflow(total, state_of(tensor, caller, "a list entry").count, &total))
      caller.reject("expected fewer than 2^63 elements, but the list overflows that");
  }
  return total;
}

}  // namespace

Tensor flatten(const std::vector<Tensor>& tensors, Site site) {
  const Caller caller{"flatten", site};
  const std::int64_t total = total_count(tensors, caller);
  const TensorState& first = state_of(tensors.front(), caller);
  for (const Tensor& tensor : tensors) require_alike(first, state_of(tensor, caller), caller);

  Tensor flat = allocate_tensor(first.device(), {total}, first.dtype, caller);
  const std::vector<Tensor> views = unflatten(flat, tensors, site);
  for (std::size_t index = 0; index < views.size(); ++index) {
    views[index].copy_from(tensors[index], site);
  }
  return flat;
}

std::vector<Tensor> unflatten(const Tensor& flat, const std::vector<Tensor>& like, Site site) {
  const Caller caller{"unflatten", site};
  const TensorState& source = state_of(flat, caller);
  if (const std::int64_t total = total_count(like, caller); total != source.count)
    caller.reject("expected a flat tensor of {}, got {}", count_of(total, "element"), source.count);
  std::vector<Tensor> views;
  views.reserve(like.size());
  std::int64_t first = 0;
  for (const Tensor& model : like) {
    views.push_back(view_of(source, first, model.shape(), caller).set_label(model.label()));
    first += model.numel();
  }
  return views;
}

}  // namespace ranksim
