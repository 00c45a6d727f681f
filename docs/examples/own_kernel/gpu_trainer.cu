#include <stdexcept>

#include "trainer.hpp"

namespace {

constexpr unsigned threads = 256;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

__global__ void gradient_kernel(float* gradients, const float* weights, const float* targets,
                                unsigned count) {
  const unsigned at = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (at < count) gradients[at] = gradient_of(weights[at], targets[at]);
}

__global__ void descent_kernel(float* weights, const float* gradients, float lr, unsigned count) {
  const unsigned at = (blockIdx.x * blockDim.x) + threadIdx.x;
  if (at < count) weights[at] = descended(weights[at], gradients[at], lr);
}

class GpuTrainer final : public Trainer {
 public:
  explicit GpuTrainer(const std::vector<float>& targets)
      : count_(static_cast<unsigned>(targets.size())) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaEventCreateWithFlags(&mark_, cudaEventDisableTiming));
    for (float** buffer : {&targets_, &weights_, &gradients_}) check(cudaMalloc(buffer, bytes()));
    check(cudaMemcpyAsync(targets_, targets.data(), bytes(), cudaMemcpyHostToDevice, stream_));
    check(cudaMemsetAsync(weights_, 0, bytes(), stream_));
  }

  ~GpuTrainer() override {
    for (float* buffer : {targets_, weights_, gradients_}) cudaFree(buffer);
    cudaEventDestroy(mark_);
    cudaStreamDestroy(stream_);
  }

  float* gradients() override { return gradients_; }

  void compute_gradients() override {
    gradient_kernel<<<blocks(), threads, 0, stream_>>>(gradients_, weights_, targets_, count_);
    check(cudaGetLastError());
  }

  void descend(float lr) override {
    descent_kernel<<<blocks(), threads, 0, stream_>>>(weights_, gradients_, lr, count_);
    check(cudaGetLastError());
  }

  std::vector<float> weights() override {
    std::vector<float> values(count_);
    check(cudaMemcpyAsync(values.data(), weights_, bytes(), cudaMemcpyDeviceToHost, stream_));
    check(cudaStreamSynchronize(stream_));
    return values;
  }

  void hand_over_to(void* stream) override {
    check(cudaEventRecord(mark_, stream_));
    check(cudaStreamWaitEvent(static_cast<cudaStream_t>(stream), mark_));
  }

 private:
  std::size_t bytes() const { return count_ * sizeof(float); }
  unsigned blocks() const { return (count_ + threads - 1) / threads; }

  unsigned count_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t mark_ = nullptr;
  float* targets_ = nullptr;
  float* weights_ = nullptr;
  float* gradients_ = nullptr;
};

}  // namespace

std::unique_ptr<Trainer> make_gpu_trainer(const std::vector<float>& targets) {
  return std::make_unique<GpuTrainer>(targets);
}
