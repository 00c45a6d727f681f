#pragma once

#include <ranksim/search.hpp>

#include "harness/run/outcome.hpp"

namespace ranksim::harness {

/// Adds up a search's runs. They must come in their order, whichever machines have made them.
class Tally {
 public:
  struct Run {
    Options options;
    Outcome outcome;
  };

  /// Whether a run makes the search fail. Unset: it has an error that was not expected.
  using Judge = std::function<bool(const Outcome&)>;

  explicit Tally(Judge judge) : judge_(std::move(judge)) {}

  /// Of a run that is not the first of its kind, all that `count` looks at.
  static Outcome gist_of(const Run& run);

  /// Whether it was the first of its kind, so that the result may show more of it than its gist.
  bool count(Run run);
  bool is_wrong(const Outcome& outcome) const;
  /// So many runs have spun that the search should end.
  bool has_had_enough() const;

  Exploration summary;
  std::optional<FindingSite> failed_assertion;
  // The first of each of these two.
  std::optional<Run> wrong;
  std::optional<Run> expected;
  std::optional<Run> last;

 private:
  Judge judge_;
  std::uint64_t spins_ = 0;
};

}  // namespace ranksim::harness
