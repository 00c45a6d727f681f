#include "scenarios/language/script.hpp"

#include <algorithm>

#include "core/context/rank_context.hpp"
#include "core/group/dispatcher.hpp"
#include "core/model/options.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

using detail::quote;

void read_groups(Value groups, const Cluster& cluster, Declarations& declarations) {
  if (!groups.is_map()) groups.expected("a map from names to ranks, such as {left: 0-3}");
  RankTally tally("groups");
  for (const auto& [key, members] : groups.node().entries) {
    if (key->text == "world")
      refuse(key->site, "groups: 'world' is always there, and is all ranks");
    const Value list(*members, key->text);
    const RankSet set(list, declarations.ranks);
    std::vector<int> ranks = set.expand();
    tally.add(std::ssize(ranks), key->site);
    if (ranks.empty()) list.expected("1 rank or more");
    const std::size_t index = declarations.group_names.declare(key->text).index;
    for (const int rank : ranks) declarations.groups_by_rank.emplace(rank, index);
    declarations.groups.push_back(
        {key->text,
         set,
         {std::move(ranks), detail::Members::all(declarations.ranks), cluster.ranks_per_host},
         key->site});
  }
}

}  // namespace

RankSet Declarations::narrowed(const RankSet& some, Value cause) {
  RankSet both = reach & some;
  narrowings.add(std::ssize(both.ranges()), cause.site());
  // Under `repeat: 0` no rank is meant to come.
  if (both.size() == 0 && reach.size() > 0) {
    refuse(cause.site(), "{}: no rank would take this step{}", cause.name(),
           some.size() == 0 ? "" : ", since the steps around it are for other ranks");
  }
  return both;
}

Symbol Symbols::declare(const std::string& name) {
  return {index_.try_emplace(name, index_.size()).first->second, name};
}

Symbol Symbols::find(Value name, std::string_view built_in) const {
  if (const auto found = index_.find(name.text()); found != index_.end())
    return {found->second, found->first};
  std::vector<std::string_view> known;
  known.reserve(index_.size() + 1);
  if (!built_in.empty()) known.push_back(built_in);
  for (const auto& [each, index] : index_) known.emplace_back(each);
  refuse(name.site(), "{}: there is no {} {} {}{}", name.name(), noun_, quote(name.text()), where_,
         suggest(name.text(), known));
}

const Tensor& Frame::tensor(const Symbol& symbol, Site site) const {
  if (!tensors[symbol.index]) {
    detail::reject(site, "expected a tensor {}, but this rank has run no step that makes it",
                   quote(symbol.name));
  }
  return tensors[symbol.index];
}

void Frame::wait(std::size_t handle, Site site) {
  for (const Work& work : handles[handle]) work.wait(site);
  handles[handle].clear();
}

GroupChoice::GroupChoice(const std::optional<Value>& name, const StepSource& source)
    : verb_(source.arguments.name()),
      site_(source.site),
      requires_membership_(source.names_its_ranks) {
  const Symbols& groups = source.declarations.group_names;
  if (!name || (name->is_word("world") && !groups.has(name->text()))) return;
  group_ = groups.find(*name, "world");
  if (!requires_membership_) source.declarations.narrowed(*members(source.declarations), *name);
}

const RankSet* GroupChoice::members(const Declarations& declarations) const {
  return group_ ? &declarations.groups[group_->index].members : nullptr;
}

std::optional<ProcessGroup> GroupChoice::on(const Frame& frame) const {
  if (!group_) return frame.self->world();
  if (const auto found = frame.groups.find(group_->index); found != frame.groups.end())
    return found->second;
  if (requires_membership_) {
    detail::reject(site_, "{}: expected a member of the group {}, got rank {}", verb_,
                   quote(group_->name), frame.self->rank());
  }
  return std::nullopt;
}

std::function<void(Rank&)> read_script(const Fields& scenario, const Options& options,
                                       TensorPlan* tensor_plan) {
  Declarations declarations{
      .ranks = options.ranks,
      .expects_misuse = options.expect && options.expect->finding == "usage",
      .checks_divergence = std::ranges::count(options.checks.drop, "divergence") == 0};
  if (const auto groups = scenario.find("groups"))
    read_groups(*groups, options.cluster, declarations);
  if (const auto streams = scenario.find("streams")) read_streams(*streams, declarations);
  const auto steps = scenario.find("steps");
  Action body = steps ? read_steps(*steps, declarations) : [](Frame&) {};
  declarations.events.require_all_recorded();

  if (tensor_plan != nullptr) *tensor_plan = declarations.tensor_plan;
  return [declarations = std::move(declarations), body = std::move(body)](Rank& self) {
    detail::RankContext& context = detail::RankContext::require("groups", {});
    if (!detail::is_real(context.options()))
      declarations.tensor_plan.require_fits(*context.job().tensor_budget, declarations.ranks, 1);
    Frame frame{.self = &self,
                .tensors = std::vector<Tensor>(declarations.tensors.size()),
                .groups = {},
                .handles = std::vector<std::vector<Work>>(declarations.handles.size())};
    const detail::FreeIfStopped guard(frame);
    detail::Dispatcher& dispatcher = context.dispatcher();
    dispatcher.set_counts_calls(false);
    const auto [first, last] = declarations.groups_by_rank.equal_range(self.rank());
    for (auto entry = first; entry != last; ++entry) {
      const NamedGroup& named = declarations.groups[entry->second];
      const GroupWork making =
          detail::join_subgroup(self.world(), named.plan, {.site = named.site}, true);
      frame.groups[entry->second] =
          making.wait(named.site).value_or(ProcessGroup()).set_label(named.name);
    }
    dispatcher.set_counts_calls(true);
    body(frame);
  };
}

}  // namespace ranksim::scenarios
