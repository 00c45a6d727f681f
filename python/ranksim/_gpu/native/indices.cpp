#include "indices.hpp"

#include <ATen/ops/aminmax.h>

#include "devices.hpp"
#include "op_work.hpp"
#include "twins.hpp"

namespace ranksim::gpu {
namespace {

/// On the CPU. Undefined if the values are made up, or a call has yet to bring them.
at::Tensor true_values_of(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return {};
  const std::shared_ptr<Allocation> allocation = allocation_at(tensor.storage().data());
  if (!allocation) return tensor.is_cpu() ? tensor : at::Tensor();
  if (allocation->is_made_up || is_claimed({allocation, 0, INT64_MAX, false})) return {};
  return on_host(tensor, allocation->host);
}

void require_in_range(const at::Tensor& indices, const at::Tensor& indexed, std::int64_t dim,
                      bool may_be_negative, std::optional<std::int64_t> ignored = {}) {
  at::Tensor values = true_values_of(indices);
  if (!values.defined() || dim >= indexed.dim()) return;
  const c10::impl::ExcludeDispatchKeyGuard unseen(c10::python_ks);
  const KernelAllocations as_a_kernel(device_at());
  if (ignored) values = values.masked_fill(values.eq(*ignored), 0);
  const std::int64_t size = indexed.size(dim);
  const auto [least, greatest] = at::aminmax(values);
  for (const std::int64_t index : {least.item<std::int64_t>(), greatest.item<std::int64_t>()}) {
    TORCH_CHECK_INDEX(index < size && index >= (may_be_negative ? -size : 0), "index ", index,
                      " is out of bounds for dimension ", dim, " with size ", size);
  }
}

}  // namespace

void require_true_indices_in_range(const OpRules& rules, std::span<const c10::IValue> arguments) {
  using enum OpRules::Indexing;
  if (rules.indexing == none) return;
  const at::Tensor& self = arguments[0].toTensor();
  if (self.dim() == 0) return;
  if (rules.indexing == classes) {
    require_in_range(arguments[1].toTensor(), self, self.dim() > 1 ? 1 : 0, false,
                     arguments[4].toInt());
  } else if (rules.indexing == along_a_dim) {
    require_in_range(arguments[2].toTensor(), self,
                     c10::maybe_wrap_dim(arguments[1].toInt(), self.dim()), false);
  } else {
    std::int64_t dim = 0;
    for (const c10::IValue& item : arguments[1].toListRef()) {
      const at::Tensor given = item.isTensor() ? item.toTensor() : at::Tensor();
      const bool is_mask = given.defined() && given.itemsize() == 1;
      if (given.defined() && !is_mask) require_in_range(given, self, dim, true);
      dim += is_mask ? given.dim() : 1;
    }
  }
}

}  // namespace ranksim::gpu
