#include "scenarios/workloads/training/task.hpp"

#include <cmath>

namespace ranksim::scenarios {
namespace {

constexpr std::int64_t width_max = 4096;
constexpr std::int64_t samples_max = 1'000'000'000;

// Each has its own streams of the task's seed: one for each sample, or set of weights.
enum class Source : std::uint64_t { teacher, sample, weights };

std::vector<double> draw(std::uint64_t seed, Source source, std::int64_t number, std::int64_t count,
                         double bound) {
  Random random(Random(seed, static_cast<std::uint64_t>(source)).next(),
                static_cast<std::uint64_t>(number));
  std::vector<double> values(static_cast<std::size_t>(count));
  for (double& value : values) value = bound * ((2 * random.uniform()) - 1);
  return values;
}

/// For weights that keep the variance of their inputs.
double bound_for(std::int64_t inputs) { return std::sqrt(3 / static_cast<double>(inputs)); }

}  // namespace

DType read_float_dtype(WorkloadParameters& parameters, DType fallback) {
  const DType dtype = parameters.dtype("dtype", fallback);
  if (!is_floating_point(dtype) || size_of(dtype) == 1) {
    parameters.reject("dtype", "expected float16, bfloat16, float32 or float64, got " +
                                   std::string(name_of(dtype)));
  }
  return dtype;
}

Task Task::read(WorkloadParameters& parameters, double default_lr) {
  const Task task{.samples = parameters.integer("samples", 256, 1, samples_max),
                  .features = parameters.integer("features", 8, 1, width_max),
                  .hidden = parameters.integer("hidden", 16, 1, width_max),
                  .outputs = parameters.integer("outputs", 2, 1, width_max),
                  .batch = parameters.integer("batch", 64, 1, samples_max),
                  .epochs = parameters.integer("epochs", 4, 1, 1'000'000),
                  .seed = static_cast<std::uint64_t>(parameters.integer("seed", 0, 0, INT64_MAX)),
                  .lr = parameters.number("lr", default_lr),
                  .dtype = read_float_dtype(parameters, DType::float32),
                  .compute = parameters.duration("compute", std::chrono::microseconds(100))};
  if (!(task.lr > 0) || std::isinf(task.lr))
    parameters.reject("lr", "expected a finite number above 0");
  if (task.compute > Duration::max() / task.batch)
    parameters.reject("compute", "expected under 292 years for a whole batch");
  return task;
}

Range Task::places_of(std::int64_t step) const {
  const std::int64_t begin = step % steps_per_epoch() * batch;
  return {begin, std::min(begin + batch, samples)};
}

DistributedSampler Task::sampler(const ProcessGroup& replicas, Site site) const {
  return {samples, replicas.size(), replicas.rank(), {.seed = seed, .pad = false}, site};
}

Batch Task::batch_of(const Indices& share, const ProcessGroup& replicas, std::int64_t step) const {
  // Item i of a share has the place rank + i * size.
  const auto first_item_from = [&](std::int64_t place) {
    return share.begin() + ((place - replicas.rank() + replicas.size() - 1) / replicas.size());
  };
  const Range places = places_of(step);
  return batch_of({first_item_from(places.begin), first_item_from(places.end)});
}

Batch Task::batch_of(const Indices& indices) const {
  std::vector<double> values;
  for (const std::int64_t index : indices) {
    const std::vector<double> sample = draw(seed, Source::sample, index, features, bound_for(1));
    values.insert(values.end(), sample.begin(), sample.end());
  }
  const Tensor inputs = tensor_of(values, {std::ssize(indices), features}, dtype);
  const Tensor teacher =
      tensor_of(draw(seed, Source::teacher, 0, features * outputs, bound_for(features)),
                {features, outputs}, dtype);
  return {inputs, softsign(times(inputs, teacher)).mul(2)};
}

std::vector<double> Task::train(const ProcessGroup& replicas, const Step& take_step) const {
  DistributedSampler server = sampler(replicas);
  std::vector<double> losses;
  for (std::int64_t epoch = 0; epoch < epochs; ++epoch) {
    const Scope scope = this_rank().scope("epoch " + std::to_string(epoch));
    server.set_epoch(static_cast<std::uint64_t>(epoch));
    const Indices share = server.indices();
    double squares = 0;
    for (std::int64_t step = 0; step < steps_per_epoch(); ++step) squares += take_step(share, step);
    losses.push_back(epoch_loss(replicas, squares));
  }
  return losses;
}

Tensor Task::weights(std::int64_t number, std::int64_t rows, std::int64_t columns) const {
  return tensor_of(draw(seed, Source::weights, number, rows * columns, bound_for(rows)),
                   {rows, columns}, dtype);
}

Tensor Task::loss_gradient(const Tensor& errors, std::int64_t step) const {
  return errors.clone().mul(2 / static_cast<double>(places_of(step).length() * outputs));
}

double Task::epoch_loss(const ProcessGroup& replicas, double squares) const {
  const Tensor total = this_rank().full({1}, squares, DType::float64).set_label("loss");
  replicas.all_reduce(total);
  return total.to_vector<double>()[0] / static_cast<double>(samples * outputs);
}

void Task::work_on(std::int64_t count, Site site) const {
  this_rank().compute(compute * count, site);
}

void descend(const Tensor& parameter, const Tensor& gradient, double lr) {
  parameter.add(gradient.clone().mul(-lr));
}

void report_training(const std::vector<double>& losses, const std::vector<Tensor>& parameters) {
  Rank& self = this_rank();
  self.output("loss", self.tensor(losses, {std::ssize(losses)}));
  if (!parameters.empty()) self.output("parameters", flatten(parameters));
}

}  // namespace ranksim::scenarios
