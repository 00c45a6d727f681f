#include "scenarios/workloads/built_in.hpp"
#include "scenarios/workloads/training/dispatch.hpp"
#include "scenarios/workloads/training/task.hpp"

// A mixture of experts. A router, which every rank has, sends each sample to one expert, which one
// rank has. The router's score scales the expert's output, and so learns too.
namespace ranksim::scenarios {
namespace {

/// A small MLP.
struct Expert {
  Tensor forward(const Tensor& rows) {
    inputs = rows;
    hidden = times(rows, weights1);
    return times(softsign(hidden), weights2);
  }

  void learn(const Tensor& of_outputs, double lr) const {
    const Tensor of_hidden = softsign_backward(hidden, times_transposed(of_outputs, weights2));
    descend(weights2, transposed_times(softsign(hidden), of_outputs), lr);
    descend(weights1, transposed_times(inputs, of_hidden), lr);
  }

  Tensor weights1, weights2;
  Tensor inputs{}, hidden{};
};

class Mixture {
 public:
  Mixture(const Task& task, std::int64_t experts)
      : task_(task),
        count_(experts),
        router_(task.weights(0, task.features, experts).set_label("router")) {
    const Range own = part_of({0, experts}, world_.size(), world_.rank());
    for (std::int64_t expert = own.begin; expert < own.end; ++expert) {
      experts_.push_back({task.weights((2 * expert) + 1, task.features, task.hidden),
                          task.weights((2 * expert) + 2, task.hidden, task.outputs)});
    }
  }

  /// Returns the sum of this rank's squared errors.
  double train_on(const Batch& batch, std::int64_t step) {
    const Tensor scores = times(batch.inputs, router_);
    const Indices choices = best_columns(scores);
    const Tensor chosen = one_hot(choices);
    const Tensor score = sum_of_columns(product(scores, chosen));
    const Tensor gate = softsign(score).add(1).mul(0.5);

    const Dispatch dispatch(world_, count_, choices, task_.batch);
    const Tensor answers =
        dispatch.from_experts(answer(dispatch, dispatch.to_experts(batch.inputs)));
    const Tensor errors = minus(product(answers, gate), batch.targets);

    const Tensor of_outputs = task_.loss_gradient(errors, step);
    const Tensor of_gate = sum_of_columns(product(of_outputs, answers)).mul(0.5);
    const Tensor of_scores = product(chosen, softsign_backward(score, of_gate));
    const Tensor of_router = transposed_times(batch.inputs, of_scores).set_label("router");
    world_.all_reduce(of_router);
    descend(router_, of_router, task_.lr);

    const Tensor of_answers = dispatch.to_experts(product(of_outputs, gate));
    for (std::size_t expert = 0; expert < experts_.size(); ++expert)
      experts_[expert].learn(dispatch.rows_of(expert, of_answers), task_.lr);
    return sum_of_squares(errors);
  }

  void report(const std::vector<double>& losses) const {
    Rank& self = this_rank();
    std::vector<Tensor> parameters;
    for (const Expert& expert : experts_) {
      parameters.push_back(expert.weights1);
      parameters.push_back(expert.weights2);
    }
    report_training(losses, parameters);
    self.expect_replicated(world_, router_);
    self.output("router", router_);
    self.output("routed", self.full({}, rows_answered_, DType::int64));
  }

 private:
  Tensor one_hot(const Indices& choices) const {
    std::vector<double> values;
    for (const std::int64_t choice : choices) {
      for (std::int64_t expert = 0; expert < count_; ++expert)
        values.push_back(expert == choice ? 1 : 0);
    }
    return tensor_of(values, {std::ssize(choices), count_}, task_.dtype);
  }

  Tensor answer(const Dispatch& dispatch, const Tensor& questions) {
    const std::int64_t rows = questions.shape()[0];
    Tensor answers = this_rank().zeros({rows, task_.outputs}, task_.dtype);
    for (std::size_t expert = 0; expert < experts_.size(); ++expert) {
      const Tensor own = experts_[expert].forward(dispatch.rows_of(expert, questions));
      dispatch.rows_of(expert, answers).copy_from(own);
    }
    rows_answered_ += rows;
    task_.work_on(rows);
    return answers;
  }

  Task task_;
  std::int64_t count_;
  ProcessGroup world_ = this_rank().world();
  Tensor router_;
  std::vector<Expert> experts_;
  std::int64_t rows_answered_ = 0;
};

}  // namespace

Program moe(WorkloadParameters& parameters) {
  const Task task = Task::read(parameters, 1);
  const std::int64_t experts = parameters.integer("experts", 8, 1, 65'536);
  return [=](Rank& self) {
    Mixture model(task, experts);
    const ProcessGroup world = self.world();
    model.report(task.train(world, [&](const Indices& share, std::int64_t step) {
      return model.train_on(task.batch_of(share, world, step), step);
    }));
  };
}

}  // namespace ranksim::scenarios
