#include <algorithm>

#include "scenarios/workloads/built_in.hpp"
#include "scenarios/workloads/training/checkpoint.hpp"
#include "scenarios/workloads/training/normalised_mlp.hpp"
#include "scenarios/workloads/training/sharded_optimizer.hpp"

// Data-parallel training that survives lost ranks. It always begins from the checkpoint in the
// store, which holds whole tensors, and so fits a restarted job as well as one that has shrunk.
namespace ranksim::scenarios {
namespace {

struct ElasticSettings {
  Task task;
  CameOptions came;
  std::int64_t checkpoint_every;
  std::int64_t regroups_max;
};

/// The training of one world, until it ends or fails.
class ElasticTrainer {
 public:
  ElasticTrainer(const ElasticSettings& settings, ProcessGroup world)
      : settings_(&settings),
        world_(std::move(world)),
        mesh_(world_, {world_.size()}),
        model_(settings.task),
        optimizer_(mesh_, settings.came),
        losses_(static_cast<std::size_t>(settings.task.epochs)) {
    Checkpoint saved = load_checkpoint(world_);
    const auto take = [&](const std::string& name) {
      Tensor tensor = saved.at(name);
      saved.erase(name);
      return tensor;
    };
    const bool resumes = !saved.empty();
    for (const Tensor& parameter : model_.parameters()) {
      if (resumes) parameter.copy_from(take(parameter.label()));
      const std::vector<int> unsplit(parameter.shape().size(), -1);
      optimizer_.add(parameter, Layout(mesh_, parameter.shape(), unsplit, -1));
    }
    if (!resumes) return;
    step_ = take("step").to_vector<std::int64_t>()[0];
    losses_ = take("losses").to_vector<double>();
    optimizer_.came().restore(saved);
  }

  void run() {
    const Task& task = settings_->task;
    const std::int64_t first_step = step_;
    DistributedSampler sampler = task.sampler(world_);
    Indices share;
    while (step_ < task.epochs * task.steps_per_epoch()) {
      const Scope scope = this_rank().scope("step " + std::to_string(step_));
      const std::int64_t epoch = step_ / task.steps_per_epoch();
      if (step_ == first_step || step_ % task.steps_per_epoch() == 0) {
        sampler.set_epoch(static_cast<std::uint64_t>(epoch));
        share = sampler.indices();
      }
      losses_[static_cast<std::size_t>(epoch)] += train_on(task.batch_of(share, world_, step_));
      if (++step_ % settings_->checkpoint_every == 0) save();
    }
    // No rank leaves while another could still need it.
    world_.barrier();
    report(first_step);
  }

 private:
  /// Returns the step's part of its epoch's loss.
  double train_on(const Batch& batch) {
    const Task& task = settings_->task;
    const Tensor errors = minus(model_.forward(world_, batch.inputs), batch.targets);
    task.work_on(errors.shape()[0]);
    std::vector<Tensor> gradients;
    model_.backward(task.loss_gradient(errors, step_),
                    [&](const Tensor& gradient) { gradients.push_back(gradient); });
    std::ranges::reverse(gradients);
    optimizer_.step(gradients, world_);
    return task.epoch_loss(world_, sum_of_squares(errors));
  }

  void save() {
    Rank& self = this_rank();
    Checkpoint checkpoint = optimizer_.came().gather_state();
    for (const Tensor& parameter : model_.parameters()) checkpoint[parameter.label()] = parameter;
    checkpoint["step"] = self.full({}, step_, DType::int64);
    checkpoint["losses"] = self.tensor(losses_, {std::ssize(losses_)});
    save_checkpoint(world_, checkpoint);
  }

  void report(std::int64_t first_step) const {
    Rank& self = this_rank();
    report_training(losses_, model_.parameters());
    self.output("resumed_at", self.full({}, first_step, DType::int64));
  }

  const ElasticSettings* settings_;
  ProcessGroup world_;
  Mesh mesh_;
  NormalisedMlp model_;
  ShardedOptimizer optimizer_;
  std::int64_t step_ = 0;
  std::vector<double> losses_;
};

void train(Rank& self, const ElasticSettings& settings) {
  for (std::int64_t regroups = 0;; ++regroups) {
    try {
      ElasticTrainer(settings, self.world()).run();
      return;
    } catch (const CommError&) {
      if (regroups == settings.regroups_max) throw;
    }
    // If the job has restarts left, the launcher ends this wait, and all begin again.
    try {
      self.regroup();
    } catch (const BackendError&) {
      return;  // The others have gone on without this rank.
    }
  }
}

/// No more than this, with the optimizer's state.
std::int64_t checkpoint_bytes(const Task& task) {
  const std::int64_t elements = (task.features + task.outputs + 8) * (task.hidden + 4);
  return (elements * 2 * 8) + (task.epochs * 8) + 4096;
}

}  // namespace

Program elastic(WorkloadParameters& parameters) {
  const Task task = Task::read(parameters, 2e-3);
  const ElasticSettings settings{
      .task = task,
      .came = read_came_options(parameters, task.lr),
      .checkpoint_every = parameters.integer("checkpoint_every", 3, 1, INT64_MAX),
      .regroups_max = parameters.integer("regroups", 8, 0, INT64_MAX)};
  if (checkpoint_bytes(task) > checkpoint_bytes_max) {
    parameters.reject("hidden",
                      "expected a model whose checkpoint fits the store's 8 MiB; lower hidden, "
                      "features or outputs");
  }
  return [settings](Rank& self) { train(self, settings); };
}

}  // namespace ranksim::scenarios
