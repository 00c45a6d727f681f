// An extension that is built for CUDA calls one of these functions of PyTorch's before it launches
// a kernel. This library is loaded ahead of any such, so the dynamic linker gives it ours.
#include <c10/core/Device.h>

namespace {

[[noreturn]] void refuse_extension() {
  TORCH_CHECK_NOT_IMPLEMENTED(
      false,
      "virtual GPUs cannot run a custom CUDA kernel; use PyTorch's ordinary "
      "ops under ranksim");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): PyTorch's names
#pragma GCC visibility push(default)
namespace c10::cuda {

// A symbol's name leaves out what its function returns.
void getCurrentCUDAStream(DeviceIndex) { refuse_extension(); }
void getDefaultCUDAStream(DeviceIndex) { refuse_extension(); }
void GetDevice(DeviceIndex*) { refuse_extension(); }
void ExchangeDevice(DeviceIndex) { refuse_extension(); }
void current_device() { refuse_extension(); }

}  // namespace c10::cuda
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
