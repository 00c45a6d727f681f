#include "twins.hpp"

#include <ATen/SparseTensorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>

#include "memory.hpp"

// NOLINTBEGIN(misc-no-recursion): a sparse tensor's parts are dense, so it goes one level deep
namespace ranksim::gpu {
namespace {

using at::Tensor;
using c10::DispatchKey;
using c10::DispatchKeySet;

void copy_layout(const Tensor& from, const Tensor& to) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

Tensor tensor_like(const Tensor& like, c10::Storage storage, DispatchKey backend) {
  constexpr DispatchKeySet marks{DispatchKey::Conjugate, DispatchKey::Negative,
                                 DispatchKey::ZeroTensor};
  Tensor made = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), DispatchKeySet(backend) | (like.key_set() & marks), like.dtype());
  copy_layout(like, made);
  return made;
}

at::SparseTensorImpl& sparse_of(const Tensor& tensor) {
  return *static_cast<at::SparseTensorImpl*>(tensor.unsafeGetTensorImpl());
}

/// Gives `to` the shape of `from`, and its indices and values as `convert` turns them.
template <class Convert>
void copy_sparse(const Tensor& from, const Tensor& to, const Convert& convert) {
  const at::SparseTensorImpl& source = sparse_of(from);
  at::SparseTensorImpl& target = sparse_of(to);
  target.raw_resize_(source.sparse_dim(), source.dense_dim(), source.sizes());
  target.set_indices_and_values_unsafe(convert(source.indices()), convert(source.values()));
  target.set_coalesced(source.coalesced());
}

}  // namespace

Tensor on_host(const Tensor& real, c10::Storage host) {
  return tensor_like(real, std::move(host), DispatchKey::CPU);
}

void require_memory(const Tensor& real) {
  TORCH_CHECK(real.storage().data() != nullptr || real.numel() == 0 || real._is_zerotensor(),
              "CUDA error: an illegal memory access was encountered: the tensor's storage has been "
              "resized to nothing");
}

Tensor Twins::lend_dense(const Tensor& real) {
  require_memory(real);
  const c10::Storage& storage = real.storage();
  auto* known = std::ranges::find_if(
      storages_, [&](const auto& pair) { return pair.real.is_alias_of(storage); });
  if (known == storages_.end()) {
    c10::DataPtr memory(storage.mutable_data(), c10::kCPU);
    storages_.push_back({storage, c10::Storage({}, storage.nbytes(), std::move(memory),
                                               c10::GetCPUAllocator(), storage.resizable())});
    known = &storages_.back();
  }
  return tensor_like(real, known->twin, DispatchKey::CPU);
}

Tensor Twins::lend(const Tensor& real) {
  // A kernel may ask whether two of its arguments are one tensor.
  for (const auto& pair : tensors_) {
    if (pair.real.is_same(real)) return pair.twin;
  }
  Tensor twin = real;
  if (real.is_cuda() && real.is_sparse()) {
    twin = at::detail::make_tensor<at::SparseTensorImpl>(DispatchKeySet(DispatchKey::SparseCPU),
                                                         real.dtype());
    copy_sparse(real, twin, [this](const Tensor& part) { return lend(part); });
  } else if (real.is_cuda()) {
    twin = lend_dense(real);
  }
  tensors_.push_back({real, twin});
  return twin;
}

void Twins::settle() {
  for (const auto& [real, twin] : storages_) {
    if (twin.data() == real.data()) continue;
    real.set_data_ptr_noswap(adopt(twin, real.device()));
    real.set_nbytes(twin.nbytes());
  }
  for (const auto& [real, twin] : tensors_) {
    if (real.is_same(twin)) continue;
    if (real.is_sparse()) {
      copy_sparse(twin, real, [this](const Tensor& part) { return take(part); });
      continue;
    }
    const c10::Storage storage = real_storage_for(twin);
    if (!storage.is_alias_of(real.storage()))
      real.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
    if (real.sizes() != twin.sizes() || real.strides() != twin.strides() ||
        real.storage_offset() != twin.storage_offset())
      copy_layout(twin, real);
  }
}

c10::Storage Twins::real_storage_for(const Tensor& tensor) {
  const c10::Storage& twin = tensor.storage();
  for (const auto& pair : storages_) {
    if (pair.twin.is_alias_of(twin)) return pair.real;
  }
  const auto size = static_cast<std::int64_t>(twin.nbytes());
  c10::DataPtr memory = keeps_values(tensor.scalar_type(), size)
                            ? adopt(twin, device_)
                            : allocate_for(tensor.scalar_type(), size);
  storages_.push_back({c10::Storage({}, size, std::move(memory), device_allocator(), true), twin});
  return storages_.back().real;
}

Tensor Twins::take(const Tensor& result) {
  for (const auto& pair : tensors_) {
    if (pair.twin.is_same(result)) return pair.real;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(result.is_sparse() || result.layout() == c10::kStrided,
                              "virtual GPUs have no tensors of the layout ", result.layout());
  if (!result.is_sparse()) return tensor_like(result, real_storage_for(result), DispatchKey::CUDA);
  Tensor made = at::detail::make_tensor<at::SparseTensorImpl>(
      DispatchKeySet(DispatchKey::SparseCUDA), result.dtype());
  copy_sparse(result, made, [this](const Tensor& part) { return take(part); });
  return made;
}

}  // namespace ranksim::gpu
// NOLINTEND(misc-no-recursion)
