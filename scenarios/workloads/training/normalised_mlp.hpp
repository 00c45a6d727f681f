#pragma once

#include <functional>

#include "scenarios/workloads/training/task.hpp"

namespace ranksim::scenarios {

/// A linear layer, a batch normalisation over all replicas, an activation and a linear layer.
class NormalisedMlp {
 public:
  /// Hears of each parameter's gradient as soon as it is known: the last parameter's first.
  using GradientHook = std::function<void(const Tensor& gradient)>;

  explicit NormalisedMlp(const Task& task);

  std::vector<Tensor> parameters() const { return {weights1_, gain_, shift_, weights2_, bias2_}; }

  Tensor forward(const ProcessGroup& replicas, const Tensor& inputs);
  /// The gradients are this rank's terms: their sum over the replicas is the whole loss's.
  void backward(const Tensor& output_gradient, const GradientHook& on_gradient) const;

 private:
  // The first layer has no bias, which the normalisation would only take away again.
  Tensor weights1_, gain_, shift_, weights2_, bias2_;

  // Of the last forward pass.
  Tensor inputs_, normalised_, scaled_, activations_;
  MeanStd moments_;
};

}  // namespace ranksim::scenarios
