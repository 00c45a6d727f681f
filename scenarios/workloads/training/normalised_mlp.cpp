#include "scenarios/workloads/training/normalised_mlp.hpp"

namespace ranksim::scenarios {

NormalisedMlp::NormalisedMlp(const Task& task)
    : weights1_(task.weights(0, task.features, task.hidden).set_label("weights1")),
      gain_(this_rank().full({task.hidden}, 1, task.dtype).set_label("gain")),
      shift_(this_rank().zeros({task.hidden}, task.dtype).set_label("shift")),
      weights2_(task.weights(1, task.hidden, task.outputs).set_label("weights2")),
      bias2_(this_rank().zeros({task.outputs}, task.dtype).set_label("bias2")) {}

Tensor NormalisedMlp::forward(const ProcessGroup& replicas, const Tensor& inputs) {
  inputs_ = inputs;
  const Tensor hidden = times(inputs, weights1_).set_label("hidden");
  moments_ = mean_std(replicas, hidden, {.unbiased = false, .eps = 1e-5});
  normalised_ = quotient(minus(hidden, moments_.mean), moments_.std);
  scaled_ = plus(product(normalised_, gain_), shift_);
  activations_ = softsign(scaled_);
  return plus(times(activations_, weights2_), bias2_);
}

void NormalisedMlp::backward(const Tensor& output_gradient, const GradientHook& on_gradient) const {
  on_gradient(sum_of_rows(output_gradient));
  on_gradient(transposed_times(activations_, output_gradient));
  const Tensor of_scaled = softsign_backward(scaled_, times_transposed(output_gradient, weights2_));
  on_gradient(sum_of_rows(of_scaled));
  on_gradient(sum_of_rows(product(of_scaled, normalised_)));

  // A hidden value reaches the loss directly, and through the mean and the deviation of all ranks.
  const Tensor direct = quotient(product(of_scaled, gain_), moments_.std);
  const Tensor of_mean = sum_of_rows(direct).mul(-1);
  const Tensor of_std = sum_of_rows(product(direct, normalised_)).mul(-1);
  const Tensor of_hidden = plus(direct, moments_.backward(of_mean, of_std));
  on_gradient(transposed_times(inputs_, of_hidden));
}

}  // namespace ranksim::scenarios
