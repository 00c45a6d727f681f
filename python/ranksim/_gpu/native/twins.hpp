#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

namespace ranksim::gpu {

/// A CPU tensor that lies in `host` as `real` does in its own storage.
at::Tensor on_host(const at::Tensor& real, c10::Storage host);
/// Throws as CUDA would, for a dense tensor whose storage has been freed.
void require_memory(const at::Tensor& real);

/// One op's CPU twins of its CUDA tensors. A twin shares its tensor's memory, and nothing else.
class Twins {
 public:
  /// `device` is where the op's new tensors go.
  explicit Twins(c10::Device device) : device_(device) {}

  /// A tensor that is not on a GPU is its own twin.
  at::Tensor lend(const at::Tensor& real);
  /// Gives the real tensors what the kernel has done to their twins, such as resizing an `out`.
  void settle();
  /// The CUDA tensor for one that the kernel has returned.
  at::Tensor take(const at::Tensor& result);

 private:
  template <class Thing>
  struct Pair {
    Thing real;
    Thing twin;
  };

  at::Tensor lend_dense(const at::Tensor& real);
  c10::Storage real_storage_for(const at::Tensor& tensor);

  c10::Device device_;
  c10::SmallVector<Pair<at::Tensor>, 4> tensors_;
  /// Tensors that share a storage have twins that do, since kernels look for overlaps by that.
  c10::SmallVector<Pair<c10::Storage>, 4> storages_;
};

}  // namespace ranksim::gpu
