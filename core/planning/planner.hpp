#pragma once

#include <map>
#include <unordered_map>

#include "core/model/call.hpp"
#include "core/planning/group_tuning.hpp"
#include "core/planning/plan.hpp"

namespace ranksim::detail {

/// Plans the calls of groups that lie alike on their hosts. Ranks that share a process share it, so
/// that a call is planned once.
class Planner {
 public:
  explicit Planner(std::shared_ptr<const GroupSetting> setting) : setting_(std::move(setting)) {}

  /// Gives each call of a batch its `plan`, if it is of a kind that has one. Rejects a call that
  /// the variables leave no way to make.
  void plan(std::span<Call> calls);

 private:
  using Plans = std::vector<std::shared_ptr<const Plan>>;

  /// All that the plan of one call on one tensor depends on.
  struct Plain {
    friend bool operator==(const Plain&, const Plain&) = default;

    CallKind kind;
    DType dtype;
    ReduceOp::Kind op;
    bool meta;
    std::int64_t count;
  };

  void look_up(std::span<Call> calls);
  Plans plan_anew(std::span<const Call> calls) const;

  std::shared_ptr<const GroupSetting> setting_;
  /// By a hash of what a plan depends on.
  std::unordered_map<std::uint64_t, Plans> known_;
  /// The members tend to make a call one after another.
  Plain last_plain_{};
  std::shared_ptr<const PlanSummary> last_plan_;
};

/// The planners of a run, which may go on to serve others.
class Planners {
 public:
  explicit Planners(const Options& options)
      : algorithm_(options.algorithm), tuning_(options.tuning), cluster_(options.cluster) {}

  /// Whether they are as if made from those.
  bool suit(const Options& options) const {
    return options.algorithm == algorithm_ && options.cluster == cluster_ &&
           options.tuning == tuning_;
  }

  /// Throws a BadValue for a bad variable.
  std::shared_ptr<Planner> for_group(const Members& members, const GroupTuning& tuning);

 private:
  struct Family {
    std::shared_ptr<const PlanRules> rules;
    std::unordered_map<std::uint64_t, std::weak_ptr<Planner>> by_shape;
  };

  Tuning tuning_for(const GroupTuning& group) const;

  Algorithm algorithm_;
  Tuning tuning_;
  Cluster cluster_;
  std::map<GroupTuning, Family> families_;
  /// A few small ones outlive their groups.
  std::vector<std::shared_ptr<Planner>> kept_;
};

}  // namespace ranksim::detail
