#include "training/placement.hpp"

#include <algorithm>
#include <ranges>

#include "core/support/text.hpp"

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
  for (const std::int64_t length : std::views::reverse(device_matrix)) {
    lengths_.push_back(static_cast<int>(length));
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
  for (const int axis : std::views::reverse(axes))
    place = (place * length(axis)) + coordinate(rank, axis);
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

std::vector<int> Grid::ranks_in(int rank, const RankSpan& span) const {
  std::vector<int> members = line(rank, span.axes, {0, line_length(span.axes)});
  if (span.run == 1) return members;
  const int first = place_in_line(rank, span.replica_axes) / span.run * span.run;
  std::vector<int> ranks;
  for (const int member : members) {
    const std::vector<int> run = line(member, span.replica_axes, {first, first + span.run});
    ranks.insert(ranks.end(), run.begin(), run.end());
  }
  std::ranges::sort(ranks);
  return ranks;
}

Placement::Placement(Grid on_grid, Shape tensor_shape, std::vector<int> map)
    : grid(std::move(on_grid)), shape(std::move(tensor_shape)), tensor_map(std::move(map)) {
  for (int axis = 0; axis < grid.axes(); ++axis) {
    if (std::ranges::count(tensor_map, axis) == 0) replica_axes.push_back(axis);
  }
}

std::string Placement::describe() const {
  return "shape " + format_list(shape) + ", tensor map " +
         format_list(Shape(tensor_map.begin(), tensor_map.end())) + ", opt_shard " +
         std::to_string(opt_shard);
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

RankSpan Placement::along(std::span<const std::size_t> dims) const {
  RankSpan span;
  for (const std::size_t dim : dims) {
    if (tensor_map[dim] != not_split) span.axes.push_back(tensor_map[dim]);
  }
  std::ranges::sort(span.axes);
  return span;
}

RankSpan Placement::over(std::span<const std::size_t> dims) const {
  RankSpan span = std::ranges::count(dims, 0U) > 0 ? opt_run() : RankSpan{};
  span.axes = along(dims).axes;
  return span;
}

}  // namespace ranksim::detail
