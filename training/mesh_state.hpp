#pragma once

#include <map>
#include <ranksim/mesh.hpp>

#include "core/context/rank_context.hpp"
#include "core/model/members.hpp"
#include "core/tensor/tensor_state.hpp"
#include "training/placement.hpp"

namespace ranksim::detail {

struct MeshState final : RankResource {
  static constexpr std::string_view noun = "Mesh";

  MeshState(RankContext& owner, ProcessGroup all_ranks, Shape matrix);

  std::vector<int> ranks_in(const RankSpan& span) const { return grid.ranks_in(rank, span); }
  /// The group of those ranks, which is made if this is the first time.
  ProcessGroup group_of(std::vector<int> ranks, const CallOptions& options);
  /// The same, but after the first time it takes no pass over the ranks.
  ProcessGroup group_of(RankSpan span, const CallOptions& options);

  ProcessGroup group;
  int rank;
  Shape device_matrix;
  Grid grid;
  std::map<std::vector<Members::Block>, ProcessGroup> groups;
  std::map<RankSpan, ProcessGroup> groups_by_span;
};

struct LayoutState final : RankResource {
  static constexpr std::string_view noun = "Layout";

  LayoutState(Ref<MeshState> on_mesh, Placement how)
      : RankResource(*on_mesh->context),
        mesh(std::move(on_mesh)),
        placement(std::move(how)),
        piece(placement.piece(mesh->rank)) {}

  Ref<MeshState> mesh;
  Placement placement;
  Region piece;
};

}  // namespace ranksim::detail
