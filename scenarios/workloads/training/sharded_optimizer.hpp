#pragma once

#include <ranksim/ranksim.hpp>
#include <ranksim/scenario.hpp>
#include <vector>

namespace ranksim::scenarios {

/// `weight_decay` and `decay_rate`.
CameOptions read_came_options(WorkloadParameters& parameters, double lr);

/// CAME for a model whose ranks compute with blocks of the parameters, and update only pieces of
/// those, as in ZeRO's first stage.
class ShardedOptimizer {
 public:
  ShardedOptimizer(const Mesh& mesh, const CameOptions& options) : came_(mesh, options) {}

  /// Steps write to `block`.
  void add(const Tensor& block, const Layout& layout);
  /// Each gradient is a block's, and is summed over `data`, in place.
  void step(const std::vector<Tensor>& gradients, const ProcessGroup& data);

  std::vector<Tensor> whole_parameters() const;
  Came& came() { return came_; }

 private:
  struct Parameter {
    Tensor block;
    Tensor piece;
    Layout layout;
  };

  Came came_;
  std::vector<Parameter> parameters_;
};

}  // namespace ranksim::scenarios
