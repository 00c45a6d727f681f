#include <algorithm>
#include <deque>

#include "scenarios/workloads/built_in.hpp"
#include "scenarios/workloads/training/task.hpp"

// Pipeline-parallel training, on the one-forward-one-backward schedule. Each rank is a stage with
// some of the layers, or with none if there are more ranks than layers.
namespace ranksim::scenarios {
namespace {

struct PipelineSettings {
  /// Of the input of that layer, or for `layers`, of the model's output.
  std::int64_t width_before(std::int64_t layer) const {
    if (layer == 0) return task.features;
    return layer == layers ? task.outputs : task.hidden;
  }

  Task task;
  std::int64_t layers;
  std::int64_t microbatches;
};

/// Some layers of the model. It keeps a microbatch's activations from its forward pass to its
/// backward pass, which come in one order.
class Stage {
 public:
  Stage(const PipelineSettings& settings, Range layers)
      : settings_(&settings), first_(layers.begin) {
    for (std::int64_t layer = layers.begin; layer < layers.end; ++layer) {
      weights_.push_back(settings.task.weights(layer, settings.width_before(layer),
                                               settings.width_before(layer + 1)));
      gradients_.push_back(weights_.back().clone().fill(0));
    }
  }

  const std::vector<Tensor>& weights() const { return weights_; }
  std::int64_t most_in_flight() const { return most_in_flight_; }

  Tensor forward(Tensor values) {
    std::vector<Saved>& saved = in_flight_.emplace_back();
    most_in_flight_ = std::max<std::int64_t>(most_in_flight_, std::ssize(in_flight_));
    for (const Tensor& weights : weights_) {
      saved.push_back({values, times(values, weights)});
      values =
          is_activated(saved.size() - 1) ? softsign(saved.back().sums).mul(2) : saved.back().sums;
    }
    settings_->task.work_on(values.shape()[0]);
    return values;
  }

  Tensor backward(Tensor gradient) {
    const std::vector<Saved> saved = std::move(in_flight_.front());
    in_flight_.pop_front();
    for (std::size_t layer = weights_.size(); layer-- > 0;) {
      if (is_activated(layer)) gradient = softsign_backward(saved[layer].sums, gradient).mul(2);
      gradients_[layer].add(transposed_times(saved[layer].inputs, gradient));
      gradient = times_transposed(gradient, weights_[layer]);
    }
    settings_->task.work_on(gradient.shape()[0]);
    return gradient;
  }

  void update() {
    for (std::size_t layer = 0; layer < weights_.size(); ++layer) {
      descend(weights_[layer], gradients_[layer], settings_->task.lr);
      gradients_[layer].fill(0);
    }
  }

 private:
  struct Saved {
    Tensor inputs;
    Tensor sums;
  };

  bool is_activated(std::size_t layer) const {
    return first_ + static_cast<std::int64_t>(layer) + 1 < settings_->layers;
  }

  const PipelineSettings* settings_;
  std::int64_t first_;
  std::vector<Tensor> weights_;
  std::vector<Tensor> gradients_;
  std::deque<std::vector<Saved>> in_flight_;
  std::int64_t most_in_flight_ = 0;
};

/// One stage's part in one step.
class Timetable {
 public:
  Timetable(const PipelineSettings& settings, Stage& stage, Range layers, const Indices& order,
            std::int64_t step)
      : settings_(&settings), stage_(&stage), layers_(layers), order_(&order), step_(step) {}

  /// Returns the sum of the squared errors, which only the last stage knows.
  double run() {
    const std::int64_t count = settings_->microbatches;
    const std::int64_t warm_up = std::min<std::int64_t>(world_.size() - 1 - world_.rank(), count);
    for (std::int64_t micro = 0; micro < warm_up; ++micro) {
      const Tensor inputs = trade_with_previous({}, micro);
      trade_with_next(stage_->forward(inputs), micro, none);
    }
    Tensor unsent;
    for (std::int64_t micro = warm_up; micro < count; ++micro) {
      const Tensor outputs = stage_->forward(trade_with_previous(unsent, micro));
      unsent = stage_->backward(trade_with_next(outputs, micro, micro - warm_up));
    }
    trade_with_previous(unsent, none);
    for (std::int64_t micro = count - warm_up; micro < count; ++micro)
      trade_with_previous(stage_->backward(trade_with_next({}, none, micro)), none);
    return squares_;
  }

 private:
  static constexpr std::int64_t none = -1;

  Range places_of(std::int64_t micro) const {
    return part_of(settings_->task.places_of(step_), settings_->microbatches, micro);
  }

  Batch batch_of(std::int64_t micro) const {
    const Range places = places_of(micro);
    return settings_->task.batch_of({order_->begin() + places.begin, order_->begin() + places.end});
  }

  /// Neighbours send to each other at the same time, which only a batch allows.
  Tensor trade(int peer, const Tensor& outgoing, std::int64_t incoming, std::int64_t layer) const {
    Tensor received;
    if (incoming != none) {
      received = this_rank().zeros({places_of(incoming).length(), settings_->width_before(layer)},
                                   settings_->task.dtype);
    }
    world_.batch([&] {
      if (outgoing) world_.send(outgoing, peer);
      if (received) world_.recv(received, peer);
    });
    return received;
  }

  /// Sends a gradient back, and returns a microbatch's inputs.
  Tensor trade_with_previous(const Tensor& gradient, std::int64_t incoming) const {
    if (world_.rank() > 0) return trade(world_.rank() - 1, gradient, incoming, layers_.begin);
    return incoming == none ? Tensor() : batch_of(incoming).inputs;
  }

  /// Sends a microbatch's outputs on, and returns the gradient of an earlier one's.
  Tensor trade_with_next(const Tensor& outputs, std::int64_t outgoing, std::int64_t incoming) {
    if (world_.rank() + 1 < world_.size())
      return trade(world_.rank() + 1, outputs, incoming, layers_.end);
    const Tensor errors = minus(outputs, batch_of(outgoing).targets);
    squares_ += sum_of_squares(errors);
    return settings_->task.loss_gradient(errors, step_);
  }

  const PipelineSettings* settings_;
  Stage* stage_;
  Range layers_;
  const Indices* order_;
  std::int64_t step_;
  ProcessGroup world_ = this_rank().world();
  double squares_ = 0;
};

void train(Rank& self, const PipelineSettings& settings) {
  const Task& task = settings.task;
  const Range layers = part_of({0, settings.layers}, self.size(), self.rank());
  Stage stage(settings, layers);
  // All stages work on the same samples, so each is the only replica that it knows.
  const ProcessGroup alone = self.world().subgroup({self.rank()});
  std::vector<double> losses = task.train(alone, [&](const Indices& order, std::int64_t step) {
    const double squares = Timetable(settings, stage, layers, order, step).run();
    stage.update();
    return squares;
  });
  const Tensor of_last_stage = self.tensor(losses, {task.epochs});
  self.world().broadcast(of_last_stage, self.size() - 1);
  losses = of_last_stage.to_vector<double>();
  report_training(losses, stage.weights());
  self.output("in_flight", self.full({}, stage.most_in_flight(), DType::int64));
}

}  // namespace

Program pipeline(WorkloadParameters& parameters) {
  const PipelineSettings settings{
      .task = Task::read(parameters, 0.1),
      .layers = parameters.integer("layers", 4, 1, 1'000'000),
      .microbatches = parameters.integer("microbatches", 8, 1, 1'000'000)};
  return [settings](Rank& self) { train(self, settings); };
}

}  // namespace ranksim::scenarios
