#include <algorithm>
#include <array>

#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "training/block.hpp"
#include "training/pieces.hpp"

namespace ranksim {

using namespace detail;

namespace {

void require_valid_map(const MeshState& mesh, const Shape& shape, const std::vector<int>& map,
                       Site site) {
  if (map.size() != shape.size()) {
    reject(site,
           "Layout: expected a tensor map with an axis, or -1, for each of the {} of the shape {}, "
           "got {}",
           count_of(std::ssize(shape), "dimension"), format_list(shape), map.size());
  }
  for (std::size_t dim = 0; dim < map.size(); ++dim) {
    const int axis = map[dim];
    if (axis == Placement::not_split) continue;
    if (axis < 0 || axis >= mesh.grid.axes()) {
      reject(site,
             "Layout: expected dimension {} to be split by -1, for none, or by an axis of the "
             "device matrix {}, counted from 0 on the right, got axis {}",
             dim, format_list(mesh.device_matrix), axis);
    }
    const auto first = static_cast<std::size_t>(std::ranges::find(map, axis) - map.begin());
    if (first != dim) {
      reject(site,
             "Layout: expected each axis to split one dimension at most, but axis {} splits "
             "dimensions {} and {}",
             axis, first, dim);
    }
  }
}

int resolve_opt_shard(const Placement& placement, int wanted, Site site) {
  const int replicas = placement.grid.line_length(placement.replica_axes);
  if (wanted < 1 && wanted != -1)
    reject(site, "Layout: expected an opt_shard of 1 or more, or -1 for all, got {}", wanted);
  if (wanted == -1 && placement.shape.empty()) return 1;
  const int size = wanted == -1 ? replicas : std::min(wanted, replicas);
  if (replicas % size != 0) {
    reject(site, "Layout: expected an opt_shard that divides the {} replicas along {} {}, got {}",
           replicas, placement.replica_axes.size() == 1 ? "axis" : "axes",
           format_ranges(placement.replica_axes), wanted);
  }
  if (wanted != 1 && placement.shape.empty()) {
    reject(site,
           "Layout: expected an opt_shard of 1 for a 0-D tensor, which has no dimension 0 to cut, "
           "got {}",
           wanted);
  }
  return size;
}

RankSpan span_over(const LayoutState& layout, const std::vector<int>& dims, Caller caller) {
  std::vector<std::size_t> resolved;
  for (const int dim : dims) {
    const std::size_t each = resolve_dim(dim, layout.placement.shape, caller);
    if (std::ranges::count(resolved, each) > 0)
      caller.reject("expected each dimension once, got {} twice", each);
    resolved.push_back(each);
  }
  return layout.placement.over(resolved);
}

const LayoutState& with_piece(const Ref<LayoutState>& handle, const Tensor& piece, Caller caller) {
  const LayoutState& layout = usable(handle, caller.name, caller.site);
  require_shape(state_of(piece, caller), shape_of(layout.piece), caller, "this rank's piece");
  return layout;
}

}  // namespace

Layout::Layout(const Mesh& mesh, Shape shape, std::vector<int> tensor_map, int opt_shard,
               Site site) {
  const MeshState& on = usable(Access::state(mesh), "Layout", site);
  element_count(shape, DType::float64, {"Layout", site});
  require_valid_map(on, shape, tensor_map, site);
  Placement placement(on.grid, std::move(shape), std::move(tensor_map));
  placement.opt_shard = resolve_opt_shard(placement, opt_shard, site);
  state_ = make_resource<LayoutState>(Access::state(mesh), std::move(placement));
}

const Shape& Layout::shape() const { return usable(state_, "shape", {}).placement.shape; }

const std::vector<int>& Layout::tensor_map() const {
  return usable(state_, "tensor_map", {}).placement.tensor_map;
}

int Layout::opt_shard() const { return usable(state_, "opt_shard", {}).placement.opt_shard; }
std::vector<Range> Layout::slice() const { return usable(state_, "slice", {}).piece; }
Shape Layout::piece_shape() const { return shape_of(usable(state_, "piece_shape", {}).piece); }

std::vector<Range> Layout::slice_of(int rank, Site site) const {
  const LayoutState& layout = usable(state_, "slice_of", site);
  if (const int ranks = layout.mesh->group.size(); rank < 0 || rank >= ranks)
    reject(site, "slice_of: expected a rank from 0 to {}, got {}", ranks - 1, rank);
  return layout.placement.piece(rank);
}

std::vector<Range> Layout::block() const {
  const LayoutState& layout = usable(state_, "block", {});
  return layout.placement.block(layout.mesh->rank);
}

std::vector<int> Layout::along(int dim, Site site) const {
  const LayoutState& layout = usable(state_, "along", site);
  const std::array dims{resolve_dim(dim, layout.placement.shape, {"along", site})};
  return layout.mesh->ranks_in(layout.placement.along(dims));
}

std::vector<int> Layout::replicas() const {
  const LayoutState& layout = usable(state_, "replicas", {});
  return layout.mesh->ranks_in({layout.placement.replica_axes});
}

std::vector<int> Layout::opt_ranks() const {
  const LayoutState& layout = usable(state_, "opt_ranks", {});
  return layout.mesh->ranks_in(layout.placement.opt_run());
}

std::vector<int> Layout::ranks_over(const std::vector<int>& dims, Site site) const {
  const LayoutState& layout = usable(state_, "ranks_over", site);
  return layout.mesh->ranks_in(span_over(layout, dims, {"ranks_over", site}));
}

ProcessGroup Layout::replica_group(CallOptions options) const {
  const LayoutState& layout = usable(state_, "replica_group", options.site);
  return layout.mesh->group_of(RankSpan{layout.placement.replica_axes}, options);
}

ProcessGroup Layout::opt_group(CallOptions options) const {
  const LayoutState& layout = usable(state_, "opt_group", options.site);
  return layout.mesh->group_of(layout.placement.opt_run(), options);
}

ProcessGroup Layout::group_over(const std::vector<int>& dims, CallOptions options) const {
  const Caller caller{"group_over", options.site};
  const LayoutState& layout = usable(state_, caller.name, caller.site);
  return layout.mesh->group_of(span_over(layout, dims, caller), options);
}

Tensor Layout::shard(Tensor whole, Site site) const {
  const Caller caller{"shard", site};
  const LayoutState& layout = usable(state_, caller.name, site);
  const TensorState& source = state_of(whole, caller);
  require_shape(source, layout.placement.shape, caller, "the whole tensor");
  source.read(site);
  return cut_out(source, region_of(source.shape), layout.piece, caller);
}

Tensor Layout::shard_block(Tensor block, Site site) const {
  const Caller caller{"shard_block", site};
  const LayoutState& layout = usable(state_, caller.name, site);
  const TensorState& source = state_of(block, caller);
  require_shape(source, shape_of(this->block()), caller, "this rank's block");
  source.read(site);
  return cut_out(source, this->block(), layout.piece, caller);
}

Tensor Layout::gather(Tensor piece, CallOptions options) const {
  const Caller caller{"Layout::gather", options.site};
  const LayoutState& layout = with_piece(state_, piece, caller);
  return gather_pieces(layout, all_dims(layout.piece.size()), piece, options, caller);
}

Tensor Layout::gather_block(Tensor piece, CallOptions options) const {
  const Caller caller{"Layout::gather_block", options.site};
  return detail::gather_block(with_piece(state_, piece, caller), piece, options, caller);
}

}  // namespace ranksim
