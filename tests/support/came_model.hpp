#pragma once

#include <ranksim/ranksim.hpp>
#include <vector>

namespace ranksim::tests {

/// Parameters of 0 to 4 dimensions under CAME, whose values and gradients depend on their index and
/// the step alone. On a mesh of two axes they are split in every way; on any other, not at all.
struct CameModel {
  CameModel(const Mesh& mesh, std::size_t count, const CameOptions& options,
            DType dtype = DType::float64);

  std::vector<Tensor> gradients(int step) const;
  void train(int first_step, int end_step);
  /// All elements of the whole parameters.
  std::vector<double> values() const;

  Came came;
  std::vector<Layout> layouts;
  std::vector<Tensor> pieces;
};

}  // namespace ranksim::tests
