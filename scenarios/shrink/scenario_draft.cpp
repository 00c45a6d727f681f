#include "scenarios/shrink/scenario_draft.hpp"

#include "core/support/hash.hpp"
#include "scenarios/shrink/rewrites.hpp"

namespace ranksim::scenarios {
namespace {

Node::Pointer node_of(const Checks& checks) {
  std::vector<Node::Pointer> names;
  names.reserve(checks.add.size() + checks.drop.size());
  for (const std::string& name : checks.add) names.push_back(scalar(name));
  for (const std::string& name : checks.drop) names.push_back(scalar("-" + name));
  return names.empty() ? nullptr : list_of(std::move(names));
}

}  // namespace

ScenarioDraft::ScenarioDraft(Document document) : document_(std::move(document)) {
  for (const std::string_view key : {"description", "ranks", "seed", "faults", "expect"})
    document_.root = with(document_.root, key, nullptr);
}

std::string ScenarioDraft::text_of(const harness::Case& shrunk) {
  const Node::Pointer& root = dynamic_cast<const ScenarioDraft&>(*shrunk.draft).document_.root;
  return to_yaml(with(root, "checks", node_of(shrunk.build().options.checks)), shrunk);
}

harness::Subject ScenarioDraft::build(int ranks) const {
  // The key is required, even where its value is replaced.
  const Document whole{document_.file, with(document_.root, "ranks",
                                            scalar(std::to_string(ranks), document_.root->site))};
  Scenario scenario = whole.read({});
  return {std::move(scenario.options), std::move(scenario.program)};
}

std::uint64_t ScenarioDraft::hash() const {
  return detail::hash_text(to_yaml(document_.root, {nullptr, 0, 0, {}}));
}

std::vector<harness::Draft::Edit> ScenarioDraft::edits(int ranks) const {
  std::vector<Rewrite> rewrites;
  add_cuts(document_.root, rewrites);
  add_smaller_sizes(document_.root, ranks, rewrites);
  std::vector<Edit> all;
  all.reserve(rewrites.size());
  for (Rewrite& rewrite : rewrites) {
    all.emplace_back([file = document_.file, rewrite = std::move(rewrite)] {
      return std::make_shared<ScenarioDraft>(Document{file, rewrite()});
    });
  }
  return all;
}

}  // namespace ranksim::scenarios
