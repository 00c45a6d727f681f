#include "scenarios/workloads/built_in.hpp"
#include "scenarios/workloads/training/normalised_mlp.hpp"

// Data-parallel training, as PyTorch's DistributedDataParallel does it.
namespace ranksim::scenarios {
namespace {

/// Averages gradients while the backward pass goes on: they fill buckets, and each bucket that is
/// full sets off at once.
class GradientBuckets {
 public:
  GradientBuckets(ProcessGroup group, std::int64_t bucket_bytes)
      : group_(std::move(group)), bucket_bytes_(bucket_bytes) {}

  void add(const Tensor& gradient) {
    filling_.push_back(gradient);
    filled_bytes_ += gradient.nbytes();
    if (filled_bytes_ >= bucket_bytes_) send_off();
  }

  /// The averages, in the order added.
  std::vector<Tensor> finish() {
    if (!filling_.empty()) send_off();
    for (const Work& work : in_flight_) work.wait();
    return averages_;
  }

 private:
  void send_off() {
    const Tensor bucket =
        flatten(filling_).set_label("bucket " + std::to_string(in_flight_.size()));
    for (const Tensor& view : unflatten(bucket, filling_)) averages_.push_back(view);
    in_flight_.push_back(group_.all_reduce_async(bucket, ReduceOp::avg));
    filling_.clear();
    filled_bytes_ = 0;
  }

  ProcessGroup group_;
  std::int64_t bucket_bytes_;
  std::vector<Tensor> filling_;
  std::int64_t filled_bytes_ = 0;
  std::vector<Work> in_flight_;
  std::vector<Tensor> averages_;
};

void train(Rank& self, const Task& task, std::int64_t bucket_bytes) {
  const ProcessGroup world = self.world();
  NormalisedMlp model(task);
  const std::vector<Tensor> parameters = model.parameters();
  world.broadcast_coalesced(parameters, 0);

  const std::vector<double> losses =
      task.train(world, [&](const Indices& share, std::int64_t step) {
        const Batch batch = task.batch_of(share, world, step);
        const Tensor errors = minus(model.forward(world, batch.inputs), batch.targets);
        task.work_on(errors.shape()[0]);

        // Scaled so that the average over ranks weighs every sample alike, in uneven batches too.
        GradientBuckets buckets(world, bucket_bytes);
        model.backward(task.loss_gradient(errors, step).mul(world.size()),
                       [&](const Tensor& gradient) { buckets.add(gradient); });
        auto parameter = parameters.rbegin();
        for (const Tensor& gradient : buckets.finish()) descend(*parameter++, gradient, task.lr);
        return sum_of_squares(errors);
      });
  for (const Tensor& parameter : parameters) self.expect_replicated(world, parameter);
  report_training(losses, parameters);
}

}  // namespace

Program ddp(WorkloadParameters& parameters) {
  const Task task = Task::read(parameters, 0.3);
  const std::int64_t bucket_bytes = parameters.size("bucket_bytes", 128);
  return [=](Rank& self) { train(self, task, bucket_bytes); };
}

}  // namespace ranksim::scenarios
