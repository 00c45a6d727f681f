#pragma once

#include "op_work.hpp"

// Under `shapes_only`, an op on a large tensor is not computed. PyTorch's meta kernel gives the
// shapes of its results instead.
namespace ranksim::gpu {

class Shapes {
 public:
  /// Null if there is no meta kernel, or it has failed. The CPU's kernel then has the last word.
  /// Meta kernels are slow, so this remembers what they have said.
  static std::shared_ptr<const Shapes> of(const c10::OperatorHandle& op, const OpRules& rules,
                                          std::span<const c10::IValue> arguments);

  /// Runs the meta kernel, and throws what that does.
  Shapes(const c10::OperatorHandle& op, const OpRules& rules,
         std::span<const c10::IValue> arguments);

  bool has_large_result() const;
  /// Allocates the results on the current GPU, and resizes any `out` as the op would have.
  c10::Stack make_results(std::span<const c10::IValue> arguments) const;

 private:
  struct Result {
    at::Tensor meta;
    /// Among the tensors of the arguments, if it is one of those or a view of one.
    std::optional<std::size_t> argument{};
    bool is_view = false;
  };

  c10::Stack values_;
  /// The tensors among `values_`.
  std::vector<Result> results_;
  /// The arguments that the op has resized.
  std::vector<Result> resized_;
};

}  // namespace ranksim::gpu
