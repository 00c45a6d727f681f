#pragma once

#include <ranksim/range.hpp>
#include <ranksim/tensor.hpp>
#include <span>
#include <vector>

// The geometry of meshes and layouts, for any rank. Its arguments have been checked, and nothing
// here takes longer than the list that it returns.
namespace ranksim::detail {

/// A range of each dimension of a tensor.
using Region = std::vector<Range>;

Region region_of(const Shape& shape);
Shape shape_of(const Region& region);

/// Names a list of ranks without making it: a line along `axes`, and each one's run of replicas.
struct RankSpan {
  friend auto operator<=>(const RankSpan&, const RankSpan&) = default;

  std::vector<int> axes{};
  std::vector<int> replica_axes{};
  int run = 1;
};

/// The ranks of a device matrix. Axes are counted from the right.
class Grid {
 public:
  explicit Grid(const Shape& device_matrix);

  int axes() const { return static_cast<int>(lengths_.size()); }
  int length(int axis) const { return lengths_[static_cast<std::size_t>(axis)]; }
  int coordinate(int rank, int axis) const { return rank / stride(axis) % length(axis); }

  // The ranks that differ from `rank` only on `axes`, which ascend, form a *line*.
  int line_length(std::span<const int> axes) const;
  int place_in_line(int rank, std::span<const int> axes) const;
  std::vector<int> ranks_in(int rank, const RankSpan& span) const;

 private:
  /// The ranks at some places of a line, ascending.
  std::vector<int> line(int rank, std::span<const int> axes, Range places) const;
  int stride(int axis) const { return strides_[static_cast<std::size_t>(axis)]; }

  std::vector<int> lengths_;
  std::vector<int> strides_;
};

/// A tensor on a grid. Layout explains the words.
struct Placement {
  static constexpr int not_split = -1;

  Placement(Grid on_grid, Shape tensor_shape, std::vector<int> map);

  /// "shape [8, 6], tensor map [1, 0], opt_shard 2".
  std::string describe() const;
  /// How many pieces lie side by side along a dimension.
  int parts(std::size_t dim) const;
  Region block(int rank) const;
  Region piece(int rank) const;
  /// Whether it is of the first run of its replicas. Those hold each element exactly once.
  bool is_primary(int rank) const { return grid.place_in_line(rank, replica_axes) < opt_shard; }

  RankSpan along(std::span<const std::size_t> dims) const;
  RankSpan opt_run() const { return {{}, replica_axes, opt_shard}; }
  RankSpan over(std::span<const std::size_t> dims) const;

  Grid grid;
  Shape shape;
  std::vector<int> tensor_map;
  /// Those that split no dimension.
  std::vector<int> replica_axes;
  int opt_shard = 1;
};

}  // namespace ranksim::detail
