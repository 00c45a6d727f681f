#include "core/planning/planner.hpp"

#include "core/support/hash.hpp"
#include "core/support/reject.hpp"

namespace ranksim::detail {
namespace {

/// A program whose sizes keep changing must not keep a plan for each.
constexpr std::size_t known_plans_max = 256;

bool is_uneven(const Call& call) {
  const std::span<const Buffer> side = call.widest_side();
  const auto parts = static_cast<std::size_t>(call.parts);
  for (std::size_t index = parts; index < side.size(); ++index) {
    if (side[index].count != side[index - parts].count) return true;
  }
  return false;
}

/// `take(task)`, for each call of NCCL's that this one stands for. A fixed algorithm takes a
/// coalesced call as one flat tensor.
void for_each_task(const Call& call, const PlanRules& rules, auto take) {
  const bool reduces = call.type().reduces;
  const auto take_one = [&](CallKind kind, std::int64_t count) {
    // NCCL moves bytes where it does not compute.
    take(reduces ? NcclTask{kind, call.dtype, call.op.kind, count}
                 : NcclTask{kind, DType::uint8, ReduceOp::Kind::sum, count * size_of(call.dtype)});
  };
  const std::span<const Buffer> side = call.widest_side();
  const bool is_even = !is_uneven(call);
  if (is_even && rules.algorithm != Algorithm::automatic) {
    take_one(call.kind, call.block_count(side, 0));
  } else if (is_even) {
    for (const Buffer& part : side.first(static_cast<std::size_t>(call.parts)))
      take_one(call.kind, part.count);
  } else {
    // NCCL has no such call, and gets a reduce or a broadcast for each block. One stands for them.
    std::int64_t longest = 0;
    for (int block = 0; block < call.blocks(side); ++block)
      longest = std::max(longest, call.block_count(side, block));
    take_one(reduces ? CallKind::reduce : CallKind::broadcast, longest);
  }
}

std::shared_ptr<const Plan> plan_of(const Call& call, std::span<const NcclTask> tasks,
                                    std::span<const TaskPlan> parts,
                                    const std::shared_ptr<const GroupSetting>& setting) {
  const TaskPlan& largest = parts[static_cast<std::size_t>(
      std::ranges::max_element(tasks, {}, &NcclTask::count) - tasks.begin())];
  Plan plan{{.scheme = largest.scheme,
             .protocol = largest.protocol,
             .channels = static_cast<int>(largest.shares.size()),
             .ranks = setting->fabric.ranks,
             .is_logged = setting->is_wired_as_logged(largest.scheme),
             .variables = setting->rules->variables},
            setting};
  if (call.type().reduces && (plan.ranks == 1 || is_uneven(call))) {
    std::int64_t count = 0;
    for (const NcclTask& task : tasks) count += task.count;
    lay_out_whole(plan, call.kind, count);
  } else if (call.type().reduces && call.meta) {
    lay_out_by_route(plan, call.kind, parts);
  } else if (call.type().reduces) {
    lay_out(plan, call.kind, size_of(call.dtype), parts);
  }
  plan.signature = hash_bytes(std::as_bytes(std::span(plan.packed)));
  for (const Strand& strand : plan.strands) {
    plan.signature = hash_fields(plan.signature, strand.scheme, strand.route, strand.elements.begin,
                                 strand.elements.end);
  }
  return std::make_shared<const Plan>(std::move(plan));
}

}  // namespace

void Planner::plan(std::span<Call> calls) {
  Call& first = calls.front();
  if (calls.size() > 1 || first.outputs.size() != 1 || !first.type().is_in_place()) {
    look_up(calls);
    return;
  }
  const Plain plain{first.kind, first.dtype, first.op.kind, first.meta, first.outputs[0].count};
  if (!last_plan_ || plain != last_plain_) {
    look_up(calls);
    last_plain_ = plain;
    last_plan_ = first.plan;
  } else {
    first.plan = last_plan_;
  }
}

void Planner::look_up(std::span<Call> calls) {
  std::uint64_t key = 0;
  for (const Call& call : calls) {
    if (!has_plan(call.kind)) continue;
    for_each_task(call, *setting_->rules, [&](const NcclTask& task) {
      key = hash_fields(key, call.kind, call.meta, call.parts, task.kind, task.dtype, task.op,
                        task.count);
    });
  }
  auto known = known_.find(key);
  if (known == known_.end()) {
    if (known_.size() == known_plans_max) known_.clear();
    known = known_.emplace(key, plan_anew(calls)).first;
  }
  auto next = known->second.begin();
  for (Call& call : calls) {
    if (has_plan(call.kind)) call.plan = *next++;
  }
}

Planner::Plans Planner::plan_anew(std::span<const Call> calls) const {
  std::vector<NcclTask> tasks;
  std::vector<const Call*> owners;
  for (const Call& call : calls) {
    if (has_plan(call.kind))
      for_each_task(call, *setting_->rules, [&](const NcclTask& task) { tasks.push_back(task); });
    owners.resize(tasks.size(), &call);
  }
  std::vector<TaskPlan> parts;
  try {
    parts = plan_tasks(tasks, *setting_);
  } catch (const NoPlan& refused) {
    const Call& call = *owners[refused.task];
    const bool reduces = call.type().reduces;
    reject(call.site, "{}: NCCL has no algorithm and protocol for this call{} under {}",
           name_of(call.kind),
           reduces ? fmt::format(", a {} of {},", name_of(call.op), name_of(call.dtype)) : "",
           setting_->rules->variables);
  }
  Plans plans;
  for (std::size_t first = 0, end = 0; first < tasks.size(); first = end) {
    while (end < tasks.size() && owners[end] == owners[first]) ++end;
    plans.push_back(plan_of(*owners[first], std::span(tasks).subspan(first, end - first),
                            std::span(parts).subspan(first, end - first), setting_));
  }
  return plans;
}

Tuning Planners::tuning_for(const GroupTuning& group) const {
  if (algorithm_ != Algorithm::automatic) return {};
  if (group.is_gloo) return {.nvls = false, .pat = false, .variant = tuning_.variant};
  Tuning tuning = tuning_;
  apply_variables(group.variables, tuning);
  if (group.is_deterministic && tuning.algorithms.empty()) tuning.algorithms = "^NVLS";
  return tuning;
}

std::shared_ptr<Planner> Planners::for_group(const Members& members, const GroupTuning& tuning) {
  constexpr std::size_t kept_max = 16;
  constexpr int kept_ranks_max = 256;
  Family& family = families_[tuning];
  if (!family.rules) family.rules = std::make_shared<PlanRules>(algorithm_, tuning_for(tuning));
  std::weak_ptr<Planner>& shared = family.by_shape[members.shape(cluster_.ranks_per_host)];
  std::shared_ptr<Planner> planner = shared.lock();
  if (!planner) {
    shared = planner =
        std::make_shared<Planner>(std::make_shared<GroupSetting>(members, cluster_, family.rules));
    if (kept_.size() < kept_max && members.size() <= kept_ranks_max) kept_.push_back(planner);
  }
  return planner;
}

}  // namespace ranksim::detail
