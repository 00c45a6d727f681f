#include "scenarios/language/script.hpp"

#include <algorithm>

#include "core/rank/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::scenarios {
namespace {

using detail::quote;

void read_groups(Value groups, Declarations& declarations) {
  if (!groups.is_map()) groups.expected("a map from names to ranks, such as {left: 0-3}");
  for (const auto& [key, members] : groups.node().entries) {
    if (key->text == "world")
      refuse(key->site, "groups: 'world' is always there, and is all ranks");
    const Value list(*members, key->text);
    declarations.groups.push_back({key->text, list.ranks(declarations.ranks), key->site});
    if (declarations.groups.back().members.empty()) list.expected("1 rank or more");
    declarations.group_names.declare(key->text);
  }
}

}  // namespace

Symbol Symbols::declare(const std::string& name) {
  return {index_.try_emplace(name, index_.size()).first->second, name};
}

Symbol Symbols::find(Value name) const {
  if (const auto found = index_.find(name.text()); found != index_.end())
    return {found->second, found->first};
  std::vector<std::string_view> known;
  known.reserve(index_.size());
  for (const auto& [each, index] : index_) known.emplace_back(each);
  refuse(name.site(), "{}: there is no {} {} by this line{}", name.name(), noun_,
         quote(name.text()), suggest(name.text(), known));
}

const Tensor& Frame::tensor(const Symbol& symbol, Site site) const {
  if (!tensors[symbol.index]) {
    detail::reject(site, "expected a tensor {}, but this rank has run no step that makes it",
                   quote(symbol.name));
  }
  return tensors[symbol.index];
}

GroupChoice::GroupChoice(const std::optional<Value>& name, const StepSource& source)
    : verb_(source.arguments.name()),
      site_(source.site),
      requires_membership_(source.names_its_ranks) {
  if (name && name->text() != "world") group_ = source.declarations.group_names.find(*name);
}

std::optional<ProcessGroup> GroupChoice::on(const Frame& frame) const {
  if (!group_) return frame.self->world();
  const std::optional<ProcessGroup>& group = frame.groups[group_->index];
  if (!group && requires_membership_) {
    detail::reject(site_, "{}: expected a member of the group {}, got rank {}", verb_,
                   quote(group_->name), frame.self->rank());
  }
  return group;
}

std::function<void(Rank&)> read_script(const Fields& scenario, int ranks) {
  Declarations declarations{.ranks = ranks};
  if (const auto groups = scenario.find("groups")) read_groups(*groups, declarations);
  const auto steps = scenario.find("steps");
  Action body = steps ? read_steps(*steps, declarations) : [](Frame&) {};

  return [declarations = std::move(declarations), body = std::move(body)](Rank& self) {
    Frame frame{.self = &self,
                .tensors = std::vector<Tensor>(declarations.tensors.size()),
                .groups = std::vector<std::optional<ProcessGroup>>(declarations.groups.size()),
                .handles = std::vector<std::vector<Work>>(declarations.handles.size())};
    const detail::FreeIfStopped guard(frame);
    for (std::size_t index = 0; index < declarations.groups.size(); ++index) {
      const NamedGroup& group = declarations.groups[index];
      if (!std::ranges::binary_search(group.members, self.rank())) continue;
      frame.groups[index] =
          self.world().subgroup(group.members, {.site = group.site}).set_label(group.name);
    }
    body(frame);
  };
}

}  // namespace ranksim::scenarios
