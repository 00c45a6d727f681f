#include "core/group/group_state.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "training/mesh_state.hpp"

namespace ranksim {

using namespace detail;

namespace {

void require_fitting(const Shape& device_matrix, int ranks, Site site) {
  std::int64_t places = 1;
  bool overflows = false;
  std::int64_t axis = std::ssize(device_matrix);
  for (const std::int64_t length : device_matrix) {
    --axis;
    if (length < 1) {
      reject(site,
             "Mesh: expected every axis to have 1 rank or more, but axis {} of {}, counted from "
             "the right, has {}",
             axis, format_list(device_matrix), length);
    }
    overflows |= __builtin_mul_overflow(places, length, &places);
  }
  if (overflows || places != ranks) {
    reject(site, "Mesh: expected a device matrix of {}, as the group has, but {} has {}",
           count_of(ranks, "rank"), format_list(device_matrix),
           overflows ? "over 2^63" : std::to_string(places));
  }
}

int checked_axis(const MeshState& mesh, int axis, Caller caller) {
  if (axis < 0 || axis >= mesh.grid.axes()) {
    caller.reject(
        "expected an axis of the device matrix {}, counted from 0 on the right, got axis {}",
        format_list(mesh.device_matrix), axis);
  }
  return axis;
}

}  // namespace

MeshState::MeshState(RankContext& owner, ProcessGroup all_ranks, Shape matrix)
    : RankResource(owner),
      group(std::move(all_ranks)),
      rank(group.rank()),
      device_matrix(std::move(matrix)),
      grid(device_matrix) {}

ProcessGroup MeshState::group_of(std::vector<int> ranks, const CallOptions& options) {
  if (std::ssize(ranks) == group.size()) return group;
  if (const auto known = groups.find(Members::compress(ranks).blocks()); known != groups.end())
    return known->second;
  const FreeIfStopped guard(ranks);
  ProcessGroup made = group.subgroup(ranks, options);
  groups.emplace(Members::compress(ranks).blocks(), made);
  return made;
}

ProcessGroup MeshState::group_of(RankSpan span, const CallOptions& options) {
  if (const auto known = groups_by_span.find(span); known != groups_by_span.end())
    return known->second;
  const FreeIfStopped guard(span);
  ProcessGroup made = group_of(ranks_in(span), options);
  groups_by_span.emplace(std::move(span), made);
  return made;
}

Mesh::Mesh(ProcessGroup group, Shape device_matrix, Site site) {
  const GroupState& all = usable(Access::state(group), "Mesh", site);
  require_fitting(device_matrix, all.layout.size(), site);
  state_ = make_resource<MeshState>(*all.context, std::move(group), std::move(device_matrix));
}

ProcessGroup Mesh::group() const { return usable(state_, "group", {}).group; }

const Shape& Mesh::device_matrix() const {
  return usable(state_, "device_matrix", {}).device_matrix;
}

std::vector<std::int64_t> Mesh::coordinates() const {
  const MeshState& mesh = usable(state_, "coordinates", {});
  std::vector<std::int64_t> place;
  for (int axis = mesh.grid.axes() - 1; axis >= 0; --axis)
    place.push_back(mesh.grid.coordinate(mesh.rank, axis));
  return place;
}

int Mesh::coordinate(int axis, Site site) const {
  const MeshState& mesh = usable(state_, "coordinate", site);
  return mesh.grid.coordinate(mesh.rank, checked_axis(mesh, axis, {"coordinate", site}));
}

std::vector<int> Mesh::along(int axis, Site site) const {
  const MeshState& mesh = usable(state_, "along", site);
  return mesh.ranks_in({{checked_axis(mesh, axis, {"along", site})}});
}

ProcessGroup Mesh::group_along(int axis, CallOptions options) const {
  const Caller caller{"group_along", options.site};
  MeshState& mesh = usable(state_, caller.name, caller.site);
  return mesh.group_of(RankSpan{{checked_axis(mesh, axis, caller)}}, options);
}

}  // namespace ranksim
