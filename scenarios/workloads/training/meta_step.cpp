#include "scenarios/workloads/built_in.hpp"

// The calls and sizes of a large model's training step, on meta tensors. Ranks form a matrix of
// pipeline stages by data parallel replicas by tensor parallel shards.
namespace ranksim::scenarios {
namespace {

using namespace std::chrono_literals;

struct MetaStepSettings {
  int shards;
  int stages;
  std::int64_t steps;
  std::int64_t microbatches;
  std::int64_t activation_bytes;
  std::int64_t gradient_bytes;
  Duration compute;
};

class MetaTrainer {
 public:
  MetaTrainer(Rank& self, const MetaStepSettings& settings)
      : self_(self),
        settings_(settings),
        stage_size_(self.size() / settings.stages),
        shards_(split(self.rank() / settings.shards)),
        replicas_(
            split(self.rank() - (self.rank() % stage_size_) + (self.rank() % settings.shards))),
        pipeline_(split(self.rank() % stage_size_)),
        activations_(meta(settings.activation_bytes).set_label("activations")),
        gradients_(meta(settings.gradient_bytes).set_label("gradients")) {}

  void take_step() const {
    for (const int direction : {1, -1}) {
      for (std::int64_t batch = 0; batch < settings_.microbatches; ++batch) pass_on(direction);
    }
    replicas_.all_reduce(gradients_, ReduceOp::avg);
  }

 private:
  ProcessGroup split(int color) const { return *self_.world().split(color, self_.rank()); }
  Tensor meta(std::int64_t bytes) const { return self_.meta({bytes / 2}, DType::bfloat16); }
  bool is_stage(int stage) const { return stage >= 0 && stage < settings_.stages; }

  /// One microbatch, forward or backward.
  void pass_on(int direction) const {
    const int stage = pipeline_.rank();
    if (is_stage(stage - direction)) pipeline_.recv(activations_, stage - direction);
    self_.compute(settings_.compute);
    shards_.all_reduce(activations_);
    if (is_stage(stage + direction)) pipeline_.send(activations_, stage + direction);
  }

  Rank& self_;
  const MetaStepSettings& settings_;
  int stage_size_;
  ProcessGroup shards_;
  ProcessGroup replicas_;
  ProcessGroup pipeline_;
  Tensor activations_;
  Tensor gradients_;
};

}  // namespace

Program meta_step(WorkloadParameters& parameters) {
  const int ranks = parameters.ranks();
  const MetaStepSettings settings{
      .shards = static_cast<int>(parameters.integer("tensor_parallel", 1, 1, ranks)),
      .stages = static_cast<int>(parameters.integer("pipeline_parallel", 1, 1, ranks)),
      .steps = parameters.integer("steps", 1, 1, INT64_MAX),
      .microbatches = parameters.integer("microbatches", 2, 1, INT64_MAX),
      .activation_bytes = parameters.size("activation_bytes", std::int64_t{64} << 20U),
      .gradient_bytes = parameters.size("gradient_bytes", std::int64_t{1} << 30U),
      .compute = parameters.duration("compute", 20ms)};
  if (ranks % (std::int64_t{settings.shards} * settings.stages) != 0) {
    parameters.reject("tensor_parallel", "times pipeline_parallel, it must divide the " +
                                             std::to_string(ranks) + " ranks");
  }
  return [settings](Rank& self) {
    const MetaTrainer trainer(self, settings);
    for (std::int64_t step = 0; step < settings.steps; ++step) trainer.take_step();
  };
}

}  // namespace ranksim::scenarios
