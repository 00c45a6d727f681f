#include <algorithm>
#include <ranksim/process_group.hpp>

#include "core/group/dispatcher.hpp"
#include "core/group/lone_call.hpp"
#include "core/group/subgroup.hpp"
#include "core/group/work_state.hpp"
#include "core/support/hash.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

// A group's identity, and the calls that make new groups.
namespace ranksim {

using namespace detail;

namespace {

GroupState& parent_for(const Ref<GroupState>& handle, CallKind kind, const CallOptions& options) {
  const Site site = options.site;
  GroupState& group = usable(handle, name_of(kind), site);
  group.context->dispatcher().require_no_batch({name_of(kind), site});
  RankContext::timeout_of(name_of(kind), options, no_timeout);
  return group;
}

std::vector<int> sorted_members(std::vector<int> members, const GroupState& parent, CallKind kind,
                                Site site) {
  const Caller caller{name_of(kind), site};
  if (members.empty()) caller.reject("expected 1 member or more, got an empty list");
  std::ranges::sort(members);
  const int size = parent.layout.size();
  if (members.front() < 0 || members.back() >= size) {
    caller.reject("expected members from 0 to {}, got {}", size - 1,
                  members.front() < 0 ? members.front() : members.back());
  }
  if (const auto twice = std::ranges::adjacent_find(members); twice != members.end())
    caller.reject("expected each member once, got {} twice", *twice);
  return members;
}

Ref<GroupState> make_subgroup(GroupState& parent, const SubgroupPlan& plan, std::uint64_t name,
                              std::size_t rank) {
  return parent.make_child(
      {.id = hash_fields(CallKind::subgroup, parent.layout.id, name, parent.subgroups_made[name]++),
       .rank = static_cast<int>(rank),
       .members = plan.members,
       .tree = plan.tree[rank]});
}

}  // namespace

SubgroupPlan::SubgroupPlan(std::vector<int> ranks, const Members& parent, int ranks_per_host)
    : parent_ranks(std::move(ranks)), name(hash_bytes(std::as_bytes(std::span(parent_ranks)))) {
  std::vector<int> world_ranks = parent_ranks;
  for (int& rank : world_ranks) rank = parent[rank];
  members = Members::compress(world_ranks);
  tree = plan_tree(world_ranks, ranks_per_host);
}

Work detail::begin_group(const ProcessGroup& group, const CallOptions& options, bool is_blocking) {
  const Ref<GroupState>& state = Access::state(group);
  return state->context->dispatcher().issue(
      state, {.kind = CallKind::subgroup, .site = options.site, .is_blocking = is_blocking},
      options);
}

GroupWork detail::join_subgroup(const ProcessGroup& parent, const SubgroupPlan& plan,
                                const CallOptions& options, bool is_blocking) {
  GroupState& group = parent_for(Access::state(parent), CallKind::subgroup, options);
  const auto own = std::ranges::lower_bound(plan.parent_ranks, group.layout.rank);
  if (own == plan.parent_ranks.end() || *own != group.layout.rank) {
    reject(options.site, "subgroup: expected a call from a member, {}, got one from rank {}",
           format_ranks(plan.parent_ranks), group.layout.rank);
  }
  const auto rank = static_cast<std::size_t>(own - plan.parent_ranks.begin());
  const Ref<GroupState> child = make_subgroup(group, plan, plan.name, rank);
  Work work = begin_group(Access::wrap<ProcessGroup>(child), options, is_blocking);
  Access::state(work)->made_group = child;
  return Access::wrap<GroupWork>(std::move(work));
}

ProcessGroup detail::open_subgroup(const ProcessGroup& parent, const std::vector<int>& ranks,
                                   std::string_view name) {
  GroupState& group = parent_for(Access::state(parent), CallKind::subgroup, {.site = {}});
  sorted_members(ranks, group, CallKind::subgroup, {});
  const auto own = std::ranges::find(ranks, group.layout.rank);
  if (own == ranks.end()) reject({}, "subgroup: expected a call from a member");
  const auto rank = static_cast<std::size_t>(own - ranks.begin());
  const SubgroupPlan plan(ranks, group.layout.members,
                          group.context->options().cluster.ranks_per_host);
  return Access::wrap<ProcessGroup>(
      make_subgroup(group, plan, hash_fields(plan.name, hash_text(name)), rank));
}

int ProcessGroup::rank() const { return usable(state_, "rank", {}).layout.rank; }
int ProcessGroup::size() const { return usable(state_, "size", {}).layout.size(); }

std::vector<int> ProcessGroup::members() const {
  return usable(state_, "members", {}).layout.members.expand();
}

ProcessGroup& ProcessGroup::set_label(std::string_view label) {
  const GroupState& group = usable(state_, "set_label", {});
  group.context->emit(GroupLabelled{group.layout.id, label});
  return *this;
}

void ProcessGroup::abort(Site site) const { usable(state_, "abort", site).abort(site); }

namespace {

const GroupState& parent_for_split(const Ref<GroupState>& group, std::optional<int> color,
                                   const CallOptions& options) {
  const GroupState& parent = parent_for(group, CallKind::split, options);
  if (color == -1) {
    reject(
        options.site,
        "split: expected any color but -1, which NCCL takes for none; pass std::nullopt for that");
  }
  return parent;
}

[[gnu::noinline]] GroupWork issue_split(const Ref<GroupState>& group, std::optional<int> color,
                                        int key, const CallOptions& options, bool is_blocking) {
  const GroupState& parent = parent_for_split(group, color, options);
  Call call{.kind = CallKind::split,
            .site = options.site,
            .is_blocking = is_blocking,
            .color = color,
            .key = key};
  return Access::wrap<GroupWork>(
      parent.context->dispatcher().issue(group, std::move(call), options));
}

/// The rank's new group, if the finished operation has given it one that it has yet to take.
Ref<GroupState> take_new_group(Operation& operation, const GroupState& parent) {
  std::optional<GroupLayout> layout = std::exchange(operation.new_group, std::nullopt);
  if (!layout) return {};
  const Call& call = operation.calls.front();
  layout->id = hash_fields(call.kind, parent.layout.id, call.sequence, call.color.value_or(0));
  return parent.make_child(*std::move(layout));
}

std::optional<ProcessGroup> handle_of(const Ref<GroupState>& group) {
  if (group.get() == nullptr) return std::nullopt;
  return Access::wrap<ProcessGroup>(group);
}

GroupWork issue_new_group(const Ref<GroupState>& group, const std::vector<int>& members,
                          const CallOptions& options, bool is_blocking) {
  Call call{.kind = CallKind::new_group, .site = options.site, .is_blocking = is_blocking};
  const GroupState& parent = parent_for(group, call.kind, options);
  call.members = sorted_members(members, parent, call.kind, call.site);
  if (std::ranges::binary_search(call.members, parent.layout.rank)) call.color = 0;
  return Access::wrap<GroupWork>(
      parent.context->dispatcher().issue(group, std::move(call), options));
}

GroupWork issue_subgroup(const ProcessGroup& group, const std::vector<int>& members,
                         const CallOptions& options, bool is_blocking) {
  const GroupState& parent = parent_for(Access::state(group), CallKind::subgroup, options);
  SubgroupPlan plan(sorted_members(members, parent, CallKind::subgroup, options.site),
                    parent.layout.members, parent.context->options().cluster.ranks_per_host);
  const FreeIfStopped guard(plan);
  return join_subgroup(group, plan, options, is_blocking);
}

}  // namespace

GroupWork ProcessGroup::split_async(std::optional<int> color, int key, CallOptions options) const {
  return issue_split(state_, color, key, options, false);
}

GroupWork ProcessGroup::new_group_async(const std::vector<int>& members,
                                        CallOptions options) const {
  return issue_new_group(state_, members, options, false);
}

GroupWork ProcessGroup::subgroup_async(const std::vector<int>& members, CallOptions options) const {
  return issue_subgroup(*this, members, options, false);
}

std::optional<ProcessGroup> GroupWork::wait(Site site) const {
  state_.wait(site);
  WorkState& work = *Access::state(state_);
  WorkState::Part& part = work.parts.front();
  if (part.operation.new_group) work.made_group = take_new_group(part.operation, *part.group);
  return handle_of(work.made_group);
}

std::optional<ProcessGroup> ProcessGroup::split(std::optional<int> color, int key,
                                                CallOptions options) const {
  const GroupState& parent = parent_for_split(state_, color, options);
  LoneCall* const lone = parent.context->dispatcher().lone_call(options);
  if (lone == nullptr) return issue_split(state_, color, key, options, true).wait(options.site);

  const LoneCall::Use use(*lone, CallKind::split, options.site);
  lone->call().color = color;
  lone->call().key = key;
  lone->carry_out(state_, options);
  return handle_of(take_new_group(lone->operation(), parent));
}

std::optional<ProcessGroup> ProcessGroup::new_group(const std::vector<int>& members,
                                                    CallOptions options) const {
  return issue_new_group(state_, members, options, true).wait(options.site);
}

ProcessGroup ProcessGroup::subgroup(const std::vector<int>& members, CallOptions options) const {
  return issue_subgroup(*this, members, options, true).wait(options.site).value_or(ProcessGroup{});
}

}  // namespace ranksim
