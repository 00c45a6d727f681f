#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <cstring>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "devices.hpp"
#include "generator.hpp"
#include "memory.hpp"
#include "op_work.hpp"

namespace ranksim::gpu {
namespace {

/// Makes CUDA PyTorch's accelerator. It has no cuDNN, so PyTorch takes its own kernels.
class Hooks final : public at::CUDAHooksInterface {
 public:
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count() > 0; }
  bool hasCUDA() const override { return device_count() > 0; }
  bool hasCuBLASLt() const override { return true; }
  bool hasCuSOLVER() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  int getNumGPUs() const override { return device_count(); }
  c10::DeviceIndex deviceCount() const override {
    return static_cast<c10::DeviceIndex>(device_count());
  }
  c10::DeviceIndex getCurrentDevice() const override { return device_at().index(); }
  c10::Device getDeviceFromPtr(void*) const override { return device_at(); }
  c10::Allocator* getCUDADeviceAllocator() const override { return device_allocator(); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  bool isPinnedPtr(const void* data) const override { return is_pinned(data); }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return make_generator(device_at(index));
  }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(device_at(index));
  }
};

/// A fused kernel wherever the CPU would take its own, which then stands in. So attention has the
/// CPU's bits and speed, and keeps no matrix of scores.
std::int64_t choose_attention(const at::Tensor& query, const at::Tensor& key,
                              const at::Tensor& value, const std::optional<at::Tensor>& mask,
                              double /*dropout*/, bool is_causal, std::optional<double> scale,
                              bool has_groups) {
  at::Context& settings = at::globalContext();
  const bool has_flash = settings.userEnabledFlashSDP();
  const bool has_math = settings.userEnabledMathSDP();
  if (!has_math && !settings.userEnabledMemEfficientSDP()) {
    TORCH_CHECK(query.element_size() == 2 && (!mask || settings.userEnabledCuDNNSDP()),
                "No available kernel. Aborting execution. Flash attention takes only 16-bit "
                "floats, and no mask.");
  }
  // The CPU knows only these two of the kernels that a program may have picked.
  settings.setSDPUseFlash(has_flash || settings.userEnabledMemEfficientSDP() ||
                          settings.userEnabledCuDNNSDP());
  settings.setSDPUseMath(true);
  const auto restore = c10::make_scope_exit([&] {
    settings.setSDPUseFlash(has_flash);
    settings.setSDPUseMath(has_math);
  });
  const auto on_cpu = static_cast<at::SDPBackend>(at::native::_fused_sdp_choice_cpp(
      query, key, value, mask, /*dropout_p=*/0, is_causal, scale, has_groups));
  return static_cast<std::int64_t>(on_cpu == at::SDPBackend::flash_attention
                                       ? at::SDPBackend::efficient_attention
                                       : at::SDPBackend::math);
}

void resize_storage(const c10::Storage& storage, std::int64_t size) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceGuard on_device(storage.device());
  c10::DataPtr memory = device_allocator()->allocate(size);
  const std::size_t kept = std::min<std::size_t>(size, storage.nbytes());
  if (kept > 0) {
    await_values(storage);
    const auto from = allocation_at(storage.data());
    const auto to = allocation_at(memory.get());
    if (!to->is_blank) std::memcpy(memory.get(), storage.data(), kept);
    to->is_made_up |= from && from->is_made_up;
  }
  storage.set_data_ptr_noswap(std::move(memory));
  storage.set_nbytes(size);
  if (kept == 0) log_undefined(storage);
}

/// A kernel that only takes time, as `torch.cuda._sleep` launches.
void spin(std::int64_t nanoseconds) {
  const Site site = current_site();
  log(LogEntry::kernel, {word_for(current_stream(device_at())), number_of_text("torch.cuda._sleep"),
                         site.file, site.line, std::max<std::int64_t>(nanoseconds, 0), 0, 0, 0});
}

}  // namespace

RANKSIM_FOR_PYTHON void ranksim_install() {
  install_devices();
  install_memory();
  install_work_log();
  // `import torch` has cached its hooks, so a registry is of no use. They hold only a vtable.
  static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose_attention);
  // DDP's logger asserts that its device has a timer.
  c10d::TimerRegistry()->Register(
      c10::kCUDA,
      [](c10::Device) { return c10d::TimerRegistry()->Create(c10::kCPU, c10::Device(c10::kCPU)); },
      c10::REGISTRY_PREFERRED);

  // What ctypes could not carry: PyTorch's objects, and its exceptions.
  static auto& ops = *new torch::Library(torch::Library::DEF, "ranksim", {}, __FILE__, __LINE__);
  ops.def("default_generator", [](std::int64_t index) {
    return default_generator({c10::kCUDA, static_cast<c10::DeviceIndex>(index)});
  });
  ops.def("resize_storage", resize_storage);
  ops.def("spin", spin);
  ops.def("block_host", [](std::int64_t kind, std::int64_t target) {
    block_host(static_cast<HostWait>(kind), target);
  });
  ops.def("elapsed_time", [](std::int64_t start, std::int64_t end) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has the events' addresses
    return device_guard().elapsedTime(reinterpret_cast<void*>(start), reinterpret_cast<void*>(end),
                                      0);
  });
  // `_work_log.py` has its kernel.
  ops.def("ask(str question, int target) -> int");
}

}  // namespace ranksim::gpu
