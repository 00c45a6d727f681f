#include "core/training/placement.hpp"

#include <algorithm>

namespace ranksim::detail {

Region region_of(const Shape& shape) {
  Region region;
  for (const std::int64_t length : shape) region.push_back({0, length});
  return region;
}

Shape shape_of(const Region& region) {
  Shape shape;
  for (const Range& range : region) shape.push_back(range.length());
  return shape;
}

Grid::Grid(const Shape& device_matrix) {
  int stride = 1;
  for (auto length = device_matrix.rbegin(); length != device_matrix.rend(); ++length) {
    lengths_.push_back(static_cast<int>(*length));
    strides_.push_back(stride);
    stride *= lengths_.back();
  }
}

int Grid::line_length(std::span<const int> axes) const {
  int count = 1;
  for (const int axis : axes) count *= length(axis);
  return count;
}

int Grid::place_in_line(int rank, std::span<const int> axes) const {
  int place = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
    place = (place * length(*axis)) + coordinate(rank, *axis);
  return place;
}

std::vector<int> Grid::line(int rank, std::span<const int> axes, Range places) const {
  int first = rank;
  for (const int axis : axes) first -= coordinate(rank, axis) * stride(axis);
  std::vector<int> ranks;
  for (auto place = static_cast<int>(places.begin); place < places.end; ++place) {
    int& member = ranks.emplace_back(first);
    int rest = place;
    for (const int axis : axes) {
      member += rest % length(axis) * stride(axis);
      rest /= length(axis);
    }
  }
  return ranks;
}

Placement::Placement(Grid on_grid, Shape tensor_shape, std::vector<int> map)
    : grid(std::move(on_grid)), shape(std::move(tensor_shape)), tensor_map(std::move(map)) {
  for (int axis = 0; axis < grid.axes(); ++axis) {
    if (std::ranges::count(tensor_map, axis) == 0) replica_axes.push_back(axis);
  }
}

int Placement::parts(std::size_t dim) const {
  const int axis = tensor_map[dim];
  return (axis == not_split ? 1 : grid.length(axis)) * (dim == 0 ? opt_shard : 1);
}

Region Placement::block(int rank) const {
  Region region = region_of(shape);
  for (std::size_t dim = 0; dim < region.size(); ++dim) {
    if (const int axis = tensor_map[dim]; axis != not_split)
      region[dim] = part_of(region[dim], grid.length(axis), grid.coordinate(rank, axis));
  }
  return region;
}

Region Placement::piece(int rank) const {
  Region region = block(rank);
  if (opt_shard > 1)
    region[0] = part_of(region[0], opt_shard, grid.place_in_line(rank, replica_axes) % opt_shard);
  return region;
}

std::vector<int> Placement::along(int rank, std::span<const std::size_t> dims) const {
  std::vector<int> axes;
  for (const std::size_t dim : dims) {
    if (tensor_map[dim] != not_split) axes.push_back(tensor_map[dim]);
  }
  std::ranges::sort(axes);
  return grid.line(rank, axes);
}

std::vector<int> Placement::opt_ranks(int rank) const {
  const int first = grid.place_in_line(rank, replica_axes) / opt_shard * opt_shard;
  return grid.line(rank, replica_axes, {first, first + opt_shard});
}

std::vector<int> Placement::ranks_over(int rank, std::span<const std::size_t> dims) const {
  std::vector<int> ranks = along(rank, dims);
  if (opt_shard == 1 || std::ranges::count(dims, 0U) == 0) return ranks;
  std::vector<int> expanded;
  for (const int member : ranks) {
    const std::vector<int> run = opt_ranks(member);
    expanded.insert(expanded.end(), run.begin(), run.end());
  }
  std::ranges::sort(expanded);
  return expanded;
}

}  // namespace ranksim::detail
