#pragma once

#include <cstdint>
#include <ranksim/process_group.hpp>
#include <ranksim/range.hpp>
#include <ranksim/tensor.hpp>
#include <vector>

// Axes of a mesh are counted from the right, as in MindSpore: axis 0 is the last of the device
// matrix, along which ranks are neighbours. Ranks are those of the mesh's group, and lists of them
// ascend.
namespace ranksim {

namespace detail {
struct LayoutState;
struct MeshState;
}  // namespace detail

/// A handle to the ranks of a group, arranged as a matrix in row-major order. Making one sends
/// nothing. It keeps the groups that it and its layouts make: the members of each must all ask for
/// it at the same point of their programs the first time, and get it for nothing from then on.
class Mesh {
 public:
  Mesh(ProcessGroup group, Shape device_matrix, Site site = Site::here());

  /// All of its ranks.
  ProcessGroup group() const;
  const Shape& device_matrix() const;
  /// This rank's place, in the order of the device matrix.
  std::vector<std::int64_t> coordinates() const;
  /// Its place along one axis.
  int coordinate(int axis, Site site = Site::here()) const;

  /// The ranks that differ from this one on that axis alone.
  std::vector<int> along(int axis, Site site = Site::here()) const;
  ProcessGroup group_along(int axis, CallOptions options = {}) const;

 private:
  friend struct detail::Access;
  detail::Ref<detail::MeshState> state_;
};

/// A handle to the way that one tensor is spread over a mesh.
///
/// The tensor map gives each dimension the axis that splits it, or -1. That leaves each rank a
/// *block*, which its *replicas* hold too. The optimizer shard cuts the replicas into runs, and the
/// ranks of a run share out the block's dimension 0: each has a *piece*, and updates only that.
/// Where a length does not divide, the first parts are one longer, and the last may be empty.
class Layout {
 public:
  /// `opt_shard` divides the number of replicas. -1, or more than there are, means all of them;
  /// for a 0-D tensor, which cannot be cut, -1 means 1.
  Layout(const Mesh& mesh, Shape shape, std::vector<int> tensor_map, int opt_shard = 1,
         Site site = Site::here());

  const Shape& shape() const;
  const std::vector<int>& tensor_map() const;
  /// The length of a run: never -1.
  int opt_shard() const;

  /// This rank's piece, as a range of each dimension.
  std::vector<Range> slice() const;
  std::vector<Range> slice_of(int rank, Site site = Site::here()) const;
  Shape piece_shape() const;
  /// This rank's block. Without an optimizer shard, it is the piece.
  std::vector<Range> block() const;

  /// The ranks that differ from this one only on the axis that splits `dim`; -1 is the last dim.
  std::vector<int> along(int dim, Site site = Site::here()) const;
  std::vector<int> replicas() const;
  /// This rank's run of replicas.
  std::vector<int> opt_ranks() const;
  /// The ranks that a reduction over `dims` spans: `along` all of them at once, and with dimension
  /// 0, each one's run. Together they hold each piece once.
  std::vector<int> ranks_over(const std::vector<int>& dims, Site site = Site::here()) const;

  // Those lists as groups, which the mesh keeps.
  ProcessGroup replica_group(CallOptions options = {}) const;
  ProcessGroup opt_group(CallOptions options = {}) const;
  ProcessGroup group_over(const std::vector<int>& dims, CallOptions options = {}) const;

  /// A copy of this rank's piece, from the whole tensor or from its block.
  Tensor shard(Tensor whole, Site site = Site::here()) const;
  Tensor shard_block(Tensor block, Site site = Site::here()) const;
  /// The whole tensor, by one all_gather among `ranks_over` all dimensions.
  Tensor gather(Tensor piece, CallOptions options = {}) const;
  /// This rank's block, by one all_gather among `opt_ranks`.
  Tensor gather_block(Tensor piece, CallOptions options = {}) const;

 private:
  friend struct detail::Access;
  detail::Ref<detail::LayoutState> state_;
};

}  // namespace ranksim
