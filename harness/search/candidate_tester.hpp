#pragma once

#include <ranksim/search.hpp>
#include <set>

#include "harness/sandbox/sandbox.hpp"
#include "harness/search/case.hpp"

namespace ranksim::harness {

/// Keeps the smallest failing case so far, and decides whether another fails for the same reason.
///
/// A smaller case can easily get the same finding from a bug that shrinking has put in. So beyond
/// the kind and the line, one whose faults were to blame must pass without them, and one that was a
/// race must stay about as rare. A program's own check that fails in every run has neither control,
/// and may hold only for the original's numbers: it must find the same values, or else pass with
/// still fewer ranks.
class CandidateTester {
 public:
  CandidateTester(Case failing, Outcome outcome, const SearchOptions& search);

  /// Pins the random faults, and learns what the failure depends on. False if it does not come
  /// back.
  bool study();
  /// Learns how many seeds a candidate deserves. A change to a program shifts its schedule, so a
  /// race that is still there may need another seed.
  void gauge();
  /// Whether the candidate, on its own seed or another, has become the best.
  bool adopts(Case candidate);
  void prefer_seed(std::uint64_t seed);
  /// For a case that has fewer ranks than the best, and that is not on offer.
  bool passes(const Case& subject);
  /// Whether a smaller world counts only if one that is smaller still passes.
  bool needs_a_control() const;

  const Case& best() const { return best_; }
  const Outcome& outcome() const { return outcome_; }
  const Finding& finding() const { return outcome_.report.findings.front(); }
  std::uint64_t runs() const { return runs_; }
  bool is_spent() const;

 private:
  /// Hands `take` the outcomes of that many seeds, its own first and then 0, until it answers
  /// false. Rates of failure are measured without a guide.
  void run_seeds(const Case& subject, std::uint64_t seeds, const std::function<bool(Outcome)>& take,
                 bool is_guided = false);
  std::optional<Outcome> find_failure(const Case& candidate, std::uint64_t seeds);
  std::uint64_t count_failures(const Case& candidate, std::uint64_t seeds);
  void measure_rarity();
  bool stays_rare(const Case& candidate);
  bool adopts_within(Case candidate, std::uint64_t seeds);
  bool is_alike(const Outcome& outcome) const;
  void pin_faults();

  Case best_;
  Outcome outcome_;
  Finding target_;
  /// One line can throw for many reasons, which the program's own words tell apart.
  std::optional<std::string> exception_words_;
  ChildLimits limits_;
  /// What it took a guide to find may never come back without one.
  bool needs_a_guide_;
  bool must_pass_without_faults_ = false;
  /// For a race: on how many of 384 seeds a candidate may fail.
  std::optional<std::uint64_t> failures_max_;
  bool is_very_rare_ = false;
  std::uint64_t seeds_each_ = 1;
  bool passed_when_gauged_ = false;
  std::set<std::uint64_t> examined_;
  std::uint64_t runs_ = 0;
  std::uint64_t events_ = 0;
};

}  // namespace ranksim::harness
