#include <yaml-cpp/emitter.h>

#include "core/model/faults.hpp"
#include "scenarios/shrink/rewrites.hpp"

namespace ranksim::scenarios {
namespace {

/// A map is a block if it is a step or the scenario, and a list if it holds steps or faults. All
/// else stays on one line.
enum class Role { statement, argument };

// NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth
void emit(YAML::Emitter& out, const Node& node, Role role) {
  const bool is_block = role != Role::argument && !(node.items.empty() && node.entries.empty());
  switch (node.kind) {
    case Node::Kind::null: out << YAML::Flow << YAML::BeginMap << YAML::EndMap; break;
    case Node::Kind::scalar: out << node.text; break;
    case Node::Kind::list:
      out << (is_block ? YAML::Block : YAML::Flow) << YAML::BeginSeq;
      for (const Node::Pointer& item : node.items)
        emit(out, *item, is_block ? Role::statement : Role::argument);
      out << YAML::EndSeq;
      break;
    case Node::Kind::map:
      out << (is_block ? YAML::Block : YAML::Flow) << YAML::BeginMap;
      for (const auto& [key, value] : node.entries) {
        const bool has_statements =
            is_block && (key->text == "steps" || key->text == "batch" || key->text == "faults");
        out << YAML::Key << key->text << YAML::Value;
        emit(out, *value, has_statements ? Role::statement : Role::argument);
      }
      out << YAML::EndMap;
  }
}

struct NodeOf {
  Node::Pointer operator()(const std::vector<int>& ranks) const {
    const Node::Pointer node = ranks_node(ranks);
    return node->is(Node::Kind::list) ? node : list_of({node});
  }
  Node::Pointer operator()(const std::vector<std::string_view>& words) const {
    std::vector<Node::Pointer> items;
    items.reserve(words.size());
    for (const std::string_view word : words) items.push_back(scalar(std::string(word)));
    return list_of(std::move(items));
  }
  template <class Plain>
  Node::Pointer operator()(const Plain& value) const {
    return scalar(fmt::format("{}", value));
  }
};

Node::Pointer node_of(const std::vector<Fault>& faults) {
  std::vector<Node::Pointer> items;
  for (const Fault& fault : faults) {
    Node::Pointer arguments = empty_map();
    for (const auto& [key, value] : detail::arguments_of(fault))
      arguments = with(arguments, key, std::visit(NodeOf{}, value));
    items.push_back(with(empty_map(), name_of(fault.kind()), arguments));
  }
  return items.empty() ? nullptr : list_of(std::move(items));
}

}  // namespace

std::string to_yaml(const Node::Pointer& root, const harness::Case& details) {
  Node::Pointer whole = with(empty_map(), "ranks", scalar(std::to_string(details.ranks)));
  if (details.seed != 0) whole = with(whole, "seed", scalar(std::to_string(details.seed)));
  for (const auto& [key, value] : root->entries) {
    if (key->text != "steps" && key->text != "workload") whole = with(whole, key->text, value);
  }
  for (const std::string_view key : {"steps", "workload"})
    whole = with(whole, key, child(root, key));
  YAML::Emitter out;
  emit(out, *with(whole, "faults", node_of(details.faults)), Role::statement);
  return std::string(out.c_str()) + "\n";
}

}  // namespace ranksim::scenarios
