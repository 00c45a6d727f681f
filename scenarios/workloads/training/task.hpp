#pragma once

#include <ranksim/scenario.hpp>

#include "scenarios/workloads/training/math.hpp"

namespace ranksim::scenarios {

struct Batch {
  Tensor inputs;   ///< A row for each sample.
  Tensor targets;  ///< Likewise.
};

/// What the training workloads learn, and the parameters that they all take: a regression on
/// samples that are generated from their index. Neither the run's seed nor its ranks change the
/// data.
struct Task {
  static Task read(WorkloadParameters& parameters, double default_lr);

  std::int64_t steps_per_epoch() const { return (samples + batch - 1) / batch; }
  /// Those places of an epoch's order that make up a step's global batch.
  Range places_of(std::int64_t step) const;

  /// A sampler that leaves the shares uneven, so that the global batches are the same for any
  /// number of replicas. Every rank then takes every step, if need be with no samples.
  DistributedSampler sampler(const ProcessGroup& replicas, Site site = Site::here()) const;
  /// This rank's part of a step's global batch, from its `share` of the epoch.
  Batch batch_of(const Indices& share, const ProcessGroup& replicas, std::int64_t step) const;
  Batch batch_of(const Indices& indices) const;

  /// Takes a step on this rank's share of an epoch, and returns the sum of its squared errors.
  using Step = std::function<double(const Indices& share, std::int64_t step)>;
  /// Takes every step of every epoch, and returns the epochs' losses.
  std::vector<double> train(const ProcessGroup& replicas, const Step& take_step) const;

  /// Initial weights, which are the same on every rank that asks for that `number`.
  Tensor weights(std::int64_t number, std::int64_t rows, std::int64_t columns) const;
  /// The gradient of the mean squared error of a step's global batch.
  Tensor loss_gradient(const Tensor& errors, std::int64_t step) const;
  /// The mean squared error of an epoch, from this rank's sum of squares.
  double epoch_loss(const ProcessGroup& replicas, double squares) const;
  /// Stands for the work on that many samples.
  void work_on(std::int64_t count, Site site = Site::here()) const;

  std::int64_t samples;
  std::int64_t features;
  std::int64_t hidden;
  std::int64_t outputs;
  std::int64_t batch;
  std::int64_t epochs;
  std::uint64_t seed;
  double lr;
  DType dtype;
  Duration compute;
};

/// Refuses a dtype other than float16, bfloat16, float32 and float64.
DType read_float_dtype(WorkloadParameters& parameters, DType fallback);

/// Plain gradient descent.
void descend(const Tensor& parameter, const Tensor& gradient, double lr);

/// The outputs "loss", by epoch, and "parameters", flat.
void report_training(const std::vector<double>& losses, const std::vector<Tensor>& parameters);

}  // namespace ranksim::scenarios
