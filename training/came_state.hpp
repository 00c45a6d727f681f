#pragma once

#include <ranksim/came.hpp>

#include "training/mesh_state.hpp"

namespace ranksim::detail {

/// A moving average of matrices, kept as the means of their rows and of their columns. They are
/// float64, which costs little, and holds the square of any 16- or 32-bit gradient.
struct FactoredAverage {
  Tensor rows;
  Tensor columns;
};

/// One of 0 or 1 dimensions counts as a matrix of one row, with no `rows` and no instability.
struct CameParameter {
  std::size_t dimensions() const { return layout->piece.size(); }
  bool is_factored() const { return dimensions() >= 2; }
  /// The dimensions that index the means of rows, and those of columns.
  std::vector<std::size_t> row_dims() const;
  std::vector<std::size_t> column_dims() const;

  Tensor piece;
  Ref<LayoutState> layout;
  std::int64_t steps = 0;
  Tensor momentum{};
  FactoredAverage squares{};
  FactoredAverage instability{};
};

struct CameState final : RankResource {
  static constexpr std::string_view noun = "Came";

  CameState(Ref<MeshState> on_mesh, const CameOptions& chosen)
      : RankResource(*on_mesh->context), mesh(std::move(on_mesh)), options(chosen) {}

  Ref<MeshState> mesh;
  CameOptions options;
  std::vector<CameParameter> parameters;
  /// Of the parameters' layouts, in their order.
  std::uint64_t layouts_hash = 0;
};

/// The gradients have been checked.
void step_came(CameState& came, const std::vector<Tensor>& gradients, const CallOptions& options,
               Caller caller);

}  // namespace ranksim::detail
