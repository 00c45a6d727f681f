#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

/// A trainer as it was before it met ranksim: it owns its buffers, its stream and its kernels. It
/// pulls each weight towards this rank's target for it.
class Trainer {
 public:
  virtual ~Trainer() = default;

  virtual float* gradients() = 0;
  virtual void compute_gradients() = 0;
  virtual void descend(float lr) = 0;
  virtual std::vector<float> weights() = 0;
  /// The one addition: what is put on `stream` from now on comes after this trainer's work so far.
  virtual void hand_over_to(void* stream) = 0;
};

// The kernels' arithmetic, which the twins share.
ON_BOTH inline float gradient_of(float weight, float target) { return weight - target; }
ON_BOTH inline float descended(float weight, float gradient, float lr) {
  return weight - (lr * gradient);
}

std::unique_ptr<Trainer> make_cpu_trainer(const std::vector<float>& targets);
/// On the current device, which ranksim has chosen for the rank.
std::unique_ptr<Trainer> make_gpu_trainer(const std::vector<float>& targets);
