#include "harness/search/shrinker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/search/candidate_tester.hpp"
#include "harness/search/smaller.hpp"
#include "harness/search/status_line.hpp"

namespace ranksim::harness {
namespace {

/// Offers smaller and smaller cases to the tester, until a whole round of them has been refused.
class Shrinker {
 public:
  explicit Shrinker(CandidateTester& tester) : tester_(tester) {}

  void shrink() {
    bool has_shrunk = true;
    while (has_shrunk && !tester_.is_spent()) {
      has_shrunk = false;
      for (const auto pass : {&Shrinker::drop_faults, &Shrinker::simplify_faults,
                              &Shrinker::drop_ranks, &Shrinker::edit_draft}) {
        const std::uint64_t before = best().hash();
        (this->*pass)();
        if (best().hash() == before) continue;
        has_shrunk = true;
        tester_.gauge();
      }
    }
  }

 private:
  const Case& best() const { return tester_.best(); }

  bool offer(Case candidate) {
    if (progress_.is_due()) {
      progress_.show(
          fmt::format("shrinking: {} and {}, after {} runs", detail::count_of(best().ranks, "rank"),
                      detail::count_of(std::ssize(best().faults), "fault"), tester_.runs()));
    }
    return tester_.adopts(std::move(candidate));
  }

  bool offer_faults(std::vector<Fault> faults) {
    Case candidate = best();
    candidate.faults = std::move(faults);
    return offer(std::move(candidate));
  }

  void drop_faults() {
    // Most often the finding names all that it needs.
    const std::vector<Fault>& named = tester_.finding().faults;
    if (!named.empty() && named.size() < best().faults.size()) offer_faults(named);
    for (auto width = std::ssize(best().faults) / 2; width > 0; width /= 2) {
      for (auto end = std::ssize(best().faults); end > 0; end -= width) {
        std::vector<Fault> faults = best().faults;
        faults.erase(faults.begin() + std::max<std::ptrdiff_t>(0, end - width),
                     faults.begin() + end);
        offer_faults(std::move(faults));
      }
    }
  }

  void simplify_faults() {
    for (std::size_t index = 0; index < best().faults.size(); ++index) {
      const auto replaces = [&](const Fault& simpler) {
        std::vector<Fault> faults = best().faults;
        faults[index] = simpler;
        return offer_faults(std::move(faults));
      };
      while (std::ranges::any_of(simpler_faults(best().faults[index], best().build().options),
                                 replaces)) {
      }
    }
  }

  void drop_ranks() {
    while (!tester_.is_spent() && drop_some_ranks()) {
    }
  }

  bool drop_some_ranks() {
    const Case larger = best();
    const int ranks_per_host = larger.build().options.cluster.ranks_per_host;
    bool has_control = !tester_.needs_a_control();
    for (const int ranks : fewer_than(larger.ranks)) {
      const bool may_offer = has_control;
      for (const RankMap& map : rank_maps(larger, tester_.finding(), ranks)) {
        const auto faults = renumbered(larger.faults, map, ranks_per_host);
        if (!faults) continue;
        Case smaller{larger.draft->renumbered(map), ranks, larger.seed, *faults, larger.runs_twice};
        if (!may_offer) {
          has_control = has_control || tester_.passes(smaller);
        } else if (offer(std::move(smaller))) {
          return true;
        }
      }
    }
    return false;
  }

  void edit_draft() {
    std::vector<Draft::Edit> edits = best().draft->edits(best().ranks);
    for (std::size_t index = 0; index < edits.size() && !tester_.is_spent();) {
      Case candidate = best();
      candidate.draft = edits[index]();
      // With calls gone before a fault's own, that one has a lower number.
      Case shifted = candidate;
      shifted.faults = with_calls_shifted(best(), *candidate.draft);
      if (offer(std::move(shifted)) || offer(std::move(candidate))) {
        edits = best().draft->edits(best().ranks);
      } else {
        ++index;
      }
    }
  }

  CandidateTester& tester_;
  StatusLine progress_;
};

}  // namespace

Shrinking shrink_case(Case failing, Outcome outcome, const SearchOptions& search) {
  outcome.report.expectation.reset();
  CandidateTester tester(std::move(failing), std::move(outcome), search);
  const bool is_repeatable = tester.study();
  if (is_repeatable) {
    tester.prefer_seed(0);
    Shrinker(tester).shrink();
    tester.prefer_seed(0);
  }
  return {tester.best(), tester.outcome(), tester.runs(), is_repeatable && !tester.is_spent()};
}

}  // namespace ranksim::harness
