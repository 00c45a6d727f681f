#include <ranksim/scenario.hpp>

#include "tests/fuzz/target.hpp"

// An input is a scenario file.
namespace ranksim::fuzz {
namespace {

const std::string scenario_name = "input.yaml";

void test_scenario(std::string_view input) {
  try {
    parse_scenario(input, scenario_name);
  } catch (const ScenarioError& error) {
    require(std::string_view(error.what()).starts_with(scenario_name + ":"),
            "a refusal names the file", error.what());
  }
}

std::vector<std::string> scenario_seeds() {
  std::vector<std::string> seeds;
  for (const char* const folder : {"scenarios", "docs/examples", "tests/replay/v1"}) {
    for (std::string& text : project_files(folder, ".yaml")) seeds.push_back(std::move(text));
  }
  return seeds;
}

}  // namespace

Target scenario_target() { return {"scenario", test_scenario, scenario_seeds, true}; }

}  // namespace ranksim::fuzz
