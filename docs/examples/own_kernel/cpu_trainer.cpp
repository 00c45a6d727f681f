#include "trainer.hpp"

namespace {

class CpuTrainer final : public Trainer {
 public:
  explicit CpuTrainer(const std::vector<float>& targets)
      : targets_(targets), weights_(targets.size()), gradients_(targets.size()) {}

  float* gradients() override { return gradients_.data(); }
  std::vector<float> weights() override { return weights_; }
  void hand_over_to(void*) override {}

  void compute_gradients() override {
    for (std::size_t at = 0; at < weights_.size(); ++at)
      gradients_[at] = gradient_of(weights_[at], targets_[at]);
  }

  void descend(float lr) override {
    for (std::size_t at = 0; at < weights_.size(); ++at)
      weights_[at] = descended(weights_[at], gradients_[at], lr);
  }

 private:
  std::vector<float> targets_;
  std::vector<float> weights_;
  std::vector<float> gradients_;
};

}  // namespace

std::unique_ptr<Trainer> make_cpu_trainer(const std::vector<float>& targets) {
  return std::make_unique<CpuTrainer>(targets);
}
