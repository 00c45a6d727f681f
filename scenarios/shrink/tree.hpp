#pragma once

#include <functional>
#include <optional>

#include "scenarios/language/node.hpp"

// Rewrites a scenario's nodes. New trees share what has not changed, and all keep their lines.
namespace ranksim::scenarios {

/// Null unless `map` has that key.
Node::Pointer child(const Node::Pointer& map, std::string_view key);
/// With that value for the key, or for null without the key.
Node::Pointer with(const Node::Pointer& map, std::string_view key, Node::Pointer value);

Node::Pointer scalar(std::string text, Site site = {});
Node::Pointer list_of(std::vector<Node::Pointer> items, Site site = {});
/// Ascending ranks, as "3" or as a list of ranges.
Node::Pointer ranks_node(const std::vector<int>& ranks, Site site = {});

/// Of a scalar that is a whole number, 0 or more.
std::optional<std::int64_t> number_in(const Node::Pointer& node);
/// Ascending, from 1.
std::vector<std::int64_t> smaller_numbers(std::int64_t number);

/// The key of a step's own steps: "steps" or "batch". Empty if it has none.
std::string_view nested_key(const Node::Pointer& step);

/// A step's places in each list down to it. Empty for the scenario itself.
using StepPath = std::vector<std::size_t>;

struct PlacedStep {
  StepPath path;
  Node::Pointer step;
};

/// The scenario and all of its steps, outer ones first.
std::vector<PlacedStep> all_steps(const Node::Pointer& root);
Node::Pointer with_step(const Node::Pointer& root, const StepPath& path, Node::Pointer step);
/// Each step in turn, inner ones first, becomes what `change` makes of it, or for null goes.
Node::Pointer with_each_step(const Node::Pointer& root,
                             const std::function<Node::Pointer(Node::Pointer)>& change);

}  // namespace ranksim::scenarios
