#include "scenarios/workloads/training/sharded_optimizer.hpp"

#include <cmath>

namespace ranksim::scenarios {

CameOptions read_came_options(WorkloadParameters& parameters, double lr) {
  const auto read = [&](std::string_view key) {
    const double value = parameters.number(key, 0);
    if (!(value >= 0) || std::isinf(value))
      parameters.reject(key, "expected a finite number, 0 or more");
    return value;
  };
  CameOptions options{.lr = lr, .weight_decay = read("weight_decay")};
  if (const double decay_rate = read("decay_rate"); decay_rate > 0) options.decay_rate = decay_rate;
  return options;
}

void ShardedOptimizer::add(const Tensor& block, const Layout& layout) {
  parameters_.push_back({block, layout.shard_block(block), layout});
  came_.add(parameters_.back().piece, layout);
}

void ShardedOptimizer::step(const std::vector<Tensor>& gradients, const ProcessGroup& data) {
  data.all_reduce_coalesced(gradients);
  std::vector<Tensor> pieces;
  pieces.reserve(parameters_.size());
  for (const Parameter& parameter : parameters_)
    pieces.push_back(parameter.layout.shard_block(gradients[pieces.size()]));
  came_.step(pieces);
  for (const auto& [block, piece, layout] : parameters_)
    block.copy_from(layout.gather_block(piece));
}

std::vector<Tensor> ShardedOptimizer::whole_parameters() const {
  std::vector<Tensor> wholes;
  wholes.reserve(parameters_.size());
  for (const Parameter& parameter : parameters_)
    wholes.push_back(parameter.layout.gather(parameter.piece));
  return wholes;
}

}  // namespace ranksim::scenarios
