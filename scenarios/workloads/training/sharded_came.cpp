#include <algorithm>

#include "scenarios/workloads/built_in.hpp"
#include "scenarios/workloads/training/sharded_optimizer.hpp"
#include "scenarios/workloads/training/task.hpp"

// An MLP on a mesh of data by model ranks. The model axis splits the hidden units, as Megatron
// does, and the optimizer shard splits each block again along the data axis.
namespace ranksim::scenarios {
namespace {

constexpr int model_axis = 0;
constexpr int data_axis = 1;

struct ShardingSettings {
  Task task;
  CameOptions came;
  int model_parallel;
  int opt_shard;
};

/// Unless it is given, that of the squarest mesh that the ranks make.
int model_size_of(const ShardingSettings& settings, int ranks) {
  if (settings.model_parallel > 0) return settings.model_parallel;
  int best = 1;
  for (int size = 2; size * size <= ranks; ++size) best = ranks % size == 0 ? size : best;
  return best;
}

class SplitMlp {
 public:
  SplitMlp(const ShardingSettings& settings, const Mesh& mesh)
      : task_(settings.task),
        model_(mesh.group_along(model_axis)),
        data_(mesh.group_along(data_axis)),
        optimizer_(mesh, settings.came) {
    const auto add = [&](const std::string& name, Tensor whole, const std::vector<int>& map) {
      Tensor block = Layout(mesh, whole.shape(), map).shard(whole.set_label(name));
      optimizer_.add(block, Layout(mesh, whole.shape(), map, settings.opt_shard));
      return block;
    };
    Rank& self = this_rank();
    weights1_ = add("weights1", task_.weights(0, task_.features, task_.hidden), {-1, model_axis});
    bias1_ = add("bias1", self.zeros({task_.hidden}, task_.dtype), {model_axis});
    weights2_ = add("weights2", task_.weights(1, task_.hidden, task_.outputs), {model_axis, -1});
    bias2_ = add("bias2", self.zeros({task_.outputs}, task_.dtype), {-1});
  }

  const ProcessGroup& data() const { return data_; }
  std::vector<Tensor> whole_parameters() const { return optimizer_.whole_parameters(); }

  /// Returns the sum of this rank's squared errors.
  double train_on(const Batch& batch, std::int64_t step) {
    const Tensor hidden = plus(times(batch.inputs, weights1_), bias1_);
    const Tensor activations = softsign(hidden);
    const Tensor outputs = times(activations, weights2_).set_label("outputs");
    model_.all_reduce(outputs);
    const Tensor errors = minus(plus(outputs, bias2_), batch.targets);
    task_.work_on(errors.shape()[0]);

    const Tensor of_outputs = task_.loss_gradient(errors, step);
    const Tensor of_hidden = softsign_backward(hidden, times_transposed(of_outputs, weights2_));
    optimizer_.step({transposed_times(batch.inputs, of_hidden), sum_of_rows(of_hidden),
                     transposed_times(activations, of_outputs), sum_of_rows(of_outputs)},
                    data_);
    return sum_of_squares(errors);
  }

 private:
  Task task_;
  ProcessGroup model_;
  ProcessGroup data_;
  ShardedOptimizer optimizer_;
  Tensor weights1_, bias1_, weights2_, bias2_;
};

void train(Rank& self, const ShardingSettings& settings) {
  const Task& task = settings.task;
  const int model_size = model_size_of(settings, self.size());
  const Mesh mesh(self.world(), {self.size() / model_size, model_size});
  SplitMlp model(settings, mesh);

  const std::vector<double> losses =
      task.train(model.data(), [&](const Indices& share, std::int64_t step) {
        return model.train_on(task.batch_of(share, model.data(), step), step);
      });
  const std::vector<Tensor> parameters = model.whole_parameters();
  for (const Tensor& parameter : parameters) self.expect_replicated(self.world(), parameter);
  report_training(losses, parameters);
}

}  // namespace

Program sharded_came(WorkloadParameters& parameters) {
  const int ranks = parameters.ranks();
  const Task task = Task::read(parameters, 2e-3);
  const ShardingSettings settings{
      .task = task,
      .came = read_came_options(parameters, task.lr),
      .model_parallel = static_cast<int>(parameters.integer("model_parallel", 0, 1, ranks)),
      .opt_shard = static_cast<int>(parameters.integer("opt_shard", -1, -1, INT32_MAX))};
  const int model_size = model_size_of(settings, ranks);
  if (ranks % model_size != 0) {
    parameters.reject("model_parallel", "expected a divisor of the " + std::to_string(ranks) +
                                            " ranks, got " + std::to_string(model_size));
  }
  const int replicas = ranks / model_size;
  if (settings.opt_shard == 0 || replicas % std::min(settings.opt_shard, replicas) != 0) {
    parameters.reject("opt_shard", "expected -1, for all, or a divisor of the " +
                                       std::to_string(replicas) + " data-parallel ranks, got " +
                                       std::to_string(settings.opt_shard));
  }
  return [settings](Rank& self) { train(self, settings); };
}

}  // namespace ranksim::scenarios
