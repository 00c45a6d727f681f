#pragma once

#include "harness/search/case.hpp"
#include "scenarios/language/scenario.hpp"

namespace ranksim::scenarios {

/// A scenario to shrink. Its steps keep the lines that they have in the original file.
class ScenarioDraft final : public harness::Draft {
 public:
  /// What a Case has of its own is left out, and so is the description, which may cease to be true.
  explicit ScenarioDraft(Document document);

  /// The file for a case whose draft is one of these.
  static std::string text_of(const harness::Case& shrunk);

  harness::Subject build(int ranks) const override;
  std::uint64_t hash() const override;
  Pointer renumbered(const harness::RankMap& map) const override;
  std::vector<int> named_ranks(int ranks) const override;
  std::vector<Edit> edits(int ranks) const override;
  std::int64_t calls_of(int rank, int ranks) const override;

 private:
  Document document_;
};

}  // namespace ranksim::scenarios
