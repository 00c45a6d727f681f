#include "real/gpu/gpu.hpp"

#include <algorithm>
#include <new>
#include <string>

/// The fatbin of tasks/kernels.cu.
extern "C" const unsigned char ranksim_kernels[];  // NOLINT(modernize-avoid-c-arrays)

namespace ranksim::real {
namespace {

CUdeviceptr address_of(const std::byte* memory) { return reinterpret_cast<CUdeviceptr>(memory); }

}  // namespace

Gpu::Gpu(const CudaLibrary& cuda, int index) : cuda_(cuda) {
  CUdevice device = 0;
  cuda.check(cuda.cuDeviceGet(&device, index), "finding the GPU");
  cuda.check(cuda.cuDevicePrimaryCtxRetain(&context_, device), "opening the GPU");
  stream_ = make_stream();

  // Otherwise each wait for the stream would hand the free memory back, to be mapped again.
  CUmemoryPool pool = nullptr;
  cuuint64_t kept = UINT64_MAX;
  cuda.check(cuda.cuDeviceGetDefaultMemPool(&pool, device), "finding the memory pool");
  cuda.check(cuda.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
             "setting the memory pool up");

  // All are loaded now, since loading one later could wait for a collective that needs it.
  CUmodule module = nullptr;
  cuda.check(cuda.cuModuleLoadData(&module, ranksim_kernels), "loading ranksim's kernels");
  for (std::size_t task = 0; task < std::variant_size_v<Task>; ++task) {
    const std::string name = std::string(kernel_prefix) + std::to_string(task);
    cuda.check(cuda.cuModuleGetFunction(&kernels_.emplace_back(), module, name.c_str()),
               "loading " + name);
  }
}

const CudaLibrary& Gpu::cuda() const {
  thread_local CUcontext current = nullptr;
  if (std::exchange(current, context_) != context_) cuda_.cuCtxSetCurrent(context_);
  return cuda_;
}

Gpu::Stream Gpu::make_stream() const {
  CUstream stream = nullptr;
  cuda_.check(cuda().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  return {stream, {this}};
}

Gpu::Memory Gpu::allocate(std::int64_t bytes) const {
  CUdeviceptr address = 0;
  const auto size = static_cast<std::size_t>(std::max<std::int64_t>(bytes, 1));
  const CUresult result = cuda().cuMemAllocAsync(&address, size, stream());
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw std::bad_alloc();
  cuda_.check(result, "allocating memory");
  return {reinterpret_cast<std::byte*>(address), {this}};  // NOLINT(performance-no-int-to-ptr)
}

// It runs in destructors, and an error here is one that the next call meets again.
void Gpu::free(std::byte* memory) const {
  if (memory != nullptr) cuda().cuMemFreeAsync(address_of(memory), stream());
}

// From pageable memory, the call returns once it has taken its own copy.
void Gpu::upload(std::byte* target, const std::byte* host, std::int64_t bytes) const {
  if (bytes == 0) return;
  cuda_.check(
      cuda().cuMemcpyHtoDAsync(address_of(target), host, static_cast<std::size_t>(bytes), stream()),
      "copying to the GPU");
}

void Gpu::download(std::byte* host, const std::byte* source, std::int64_t bytes,
                   CUstream stream) const {
  if (bytes == 0) return;
  cuda_.check(
      cuda().cuMemcpyDtoHAsync(host, address_of(source), static_cast<std::size_t>(bytes), stream),
      "copying from the GPU");
  synchronize(stream);
}

void Gpu::copy(std::byte* target, const std::byte* source, std::int64_t bytes,
               CUstream stream) const {
  if (bytes == 0 || target == source) return;
  cuda_.check(cuda().cuMemcpyDtoDAsync(address_of(target), address_of(source),
                                       static_cast<std::size_t>(bytes), stream),
              "copying on the GPU");
}

void Gpu::launch(Task task, std::int64_t items, CUstream stream) const {
  constexpr std::int64_t blocks_max = 4096;
  if (items == 0) return;
  const auto blocks =
      static_cast<unsigned>(std::min(((items - 1) / block_threads) + 1, blocks_max));
  void* parameter = std::visit([](auto& each) -> void* { return &each; }, task);
  cuda_.check(cuda().cuLaunchKernel(kernels_[task.index()], blocks, 1, 1, block_threads, 1, 1, 0,
                                    stream, &parameter, nullptr),
              "launching a kernel");
}

void Gpu::synchronize(CUstream stream) const {
  cuda_.check(cuda().cuStreamSynchronize(stream), "waiting for a stream");
}

}  // namespace ranksim::real
