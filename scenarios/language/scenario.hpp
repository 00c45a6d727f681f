#pragma once

#include <ranksim/scenario.hpp>

#include "scenarios/language/node.hpp"

namespace ranksim::scenarios {

class TensorPlan;

/// As UTF-8. Throws a ScenarioError.
std::string read_scenario_file(const std::string& path);

/// A scenario's nodes, and the file's name that their sites point into.
struct Document {
  static Document parse(std::string_view text, std::string name);
  Scenario read(ScenarioOptions options, TensorPlan* tensor_plan = nullptr) const;
  /// For a program from elsewhere, so that the file must have none.
  Scenario read_settings(ScenarioOptions options) const;

  std::shared_ptr<const std::string> file;
  Node::Pointer root;
};

}  // namespace ranksim::scenarios
