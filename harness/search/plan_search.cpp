#include "harness/search/plan_search.hpp"

#include <fmt/core.h>

#include <set>

#include "core/support/hash.hpp"
#include "harness/sandbox/watched_run.hpp"
#include "harness/search/plan_difference.hpp"
#include "harness/search/plan_variants.hpp"
#include "harness/search/spreads.hpp"
#include "harness/search/status_line.hpp"
#include "posix/interruption.hpp"

namespace ranksim::harness {
namespace {

class PlanExplorer {
 public:
  PlanExplorer(const Subject& subject, const SearchOptions& search, const SearchRules& rules)
      : subject_(subject), search_(search), rules_(rules) {}

  Searched explore() && {
    run_plans();
    std::optional<Finding> finding = rule_out_timing();
    PlanRun shown = stray_ ? *stray_ : *usual_;
    if (odd_) {
      if (search_.shrink) shrink();
      finding = explain();
      shown = odd_->outcome.report.passed() && !usual_->outcome.report.passed() ? *usual_ : *odd_;
      summary_.variants = {usual_->options.tuning.variant, odd_->options.tuning.variant};
    }
    Searched searched;
    searched.failed_assertion = failed_assertion_;
    Exploration& exploration = searched.exploration = std::move(summary_);
    static_cast<Report&>(exploration) = shown.outcome.report;
    exploration.options = std::move(shown.options);
    exploration.spreads = spreads_.widest_first();
    exploration.distinct_results = results_.size();
    const bool has_error = finding && finding->severity == Severity::error;
    if (finding) {
      finding->event = exploration.events;
      exploration.findings.insert(odd_ ? exploration.findings.begin() : exploration.findings.end(),
                                  *std::move(finding));
    }
    if (has_error ? !exploration.as_expected() : is_wrong(shown.outcome))
      searched.wrong_seed = exploration.seed;
    searched.outcome = std::move(shown.outcome);
    return searched;
  }

 private:
  using Suspect = std::pair<PlanDifference::Kind, PlanRun>;

  Options options_with(std::string variant) const {
    Options options = subject_.options;
    options.tuning.variant = std::move(variant);
    return options;
  }

  ChildLimits limits() const { return {.jobs = search_.jobs, .patience = search_.patience}; }

  std::string perform(const Options& options, const ChildHandle& child,
                      std::optional<CallPlace> focus) const {
    TrailKeeper keeper(focus);
    Outcome outcome =
        carry_out(options, subject_.program, {.watchers = {&keeper}, .pulse = child.pulse()});
    return WatchedRun{std::move(outcome), to_bytes(keeper.trail)}.to_bytes();
  }

  static PlanRun run_in(const Return& result, Options options) {
    WatchedRun run = WatchedRun::from(result, options);
    return {std::move(options), std::move(run.outcome),
            run.notes.empty() ? CallTrail{} : trail_from(run.notes)};
  }

  PlanRun run_once(const Options& options, std::optional<CallPlace> focus = {}) const {
    const auto task = [&](const ChildHandle& child) { return perform(options, child, focus); };
    return run_in(run_apart(task, limits()), options);
  }

  void run_plans() {
    StatusLine progress;
    const auto options_of = [&](std::uint64_t run) {
      return run == 0 ? subject_.options : options_with(plan_variant(run - 1).spell());
    };
    const auto task = [&](std::uint64_t run, const ChildHandle& child) {
      return perform(options_of(run), child, std::nullopt);
    };
    const auto take = [&](std::uint64_t run, const Return& result) {
      // The signal may have been what ended this run.
      if (usual_ && posix::Interruption::is_pending()) return false;
      count(run_in(result, options_of(run)));
      if (progress.is_due()) {
        progress.show(fmt::format("{} {} of {} plans", StatusLine::bar(run + 1, search_.plans),
                                  run + 1, search_.plans));
      }
      return !usual_->outcome.has_spun();
    };
    run_apart(search_.plans, task, take, limits());
  }

  bool is_wrong(const Outcome& outcome) const {
    return rules_.is_wrong ? rules_.is_wrong(outcome) : !outcome.report.as_expected();
  }

  /// Other plans also have other timings, which may change a run although no sum has.
  std::optional<PlanDifference> difference_by_order(const PlanRun& run) const {
    const bool has_died = run.outcome.fatal_patience || usual_->outcome.fatal_patience;
    if (!has_died && !first_differing_sum(usual_->trail, run.trail)) return std::nullopt;
    return find_difference(*usual_, run);
  }

  void count(PlanRun run) {
    const Report& report = run.outcome.report;
    ++summary_.plans;
    if (!report.passed()) ++summary_.failures;
    if (!failed_assertion_) failed_assertion_ = run.outcome.failed_assertion;
    if (!usual_) has_outputs_ = !report.outputs.empty();
    spreads_.add_run(has_outputs_ ? report.outputs : run.trail.results);
    std::uint64_t results = 0;
    for (const CallTrail::Sum& sum : run.trail.sums) results += detail::hash_fields(sum.results);
    results_.insert(results);
    if (!usual_) {
      usual_ = std::move(run);
    } else if (const std::optional<PlanDifference> difference = difference_by_order(run)) {
      if (std::ranges::count(suspects_, difference->kind, &Suspect::first) == 0)
        suspects_.emplace_back(difference->kind, std::move(run));
    } else if (!stray_ && is_wrong(run.outcome) && !is_wrong(usual_->outcome)) {
      stray_ = std::move(run);
    }
  }

  /// The kinds of difference that the usual plan shows on faster or slower links. No sum changes
  /// there, since latencies have no part in a plan.
  std::set<PlanDifference::Kind> differences_by_timing() const {
    std::set<PlanDifference::Kind> kinds;
    for (const bool is_slower : {false, true}) {
      if (usual_->outcome.fatal_patience || posix::Interruption::is_pending()) break;
      Options options = subject_.options;
      for (Link* const link : {&options.cluster.intra_host, &options.cluster.inter_host})
        link->latency = is_slower ? link->latency * 4 : link->latency / 4;
      if (const std::optional<PlanDifference> found = find_difference(*usual_, run_once(options)))
        kinds.insert(found->kind);
    }
    return kinds;
  }

  /// Picks the odd run. If timing alone explains them all, it returns a warning.
  std::optional<Finding> rule_out_timing() {
    if (suspects_.empty()) return std::nullopt;
    const std::set<PlanDifference::Kind> by_timing = differences_by_timing();
    for (auto& [kind, run] : suspects_) {
      if (!by_timing.contains(kind)) {
        odd_ = std::move(run);
        return std::nullopt;
      }
      if (!stray_ && is_wrong(run.outcome) && !is_wrong(usual_->outcome)) stray_ = run;
    }
    return Finding{.kind = "order_dependence",
                   .message =
                       "the program's course changes with its timing alone, which hides "
                       "whether it changes with the order of its sums\n" +
                       difference_by_order(suspects_.front().second)->message,
                   .severity = subject_.options.strict ? Severity::error : Severity::warning,
                   .help = "for this search, let the program count steps and not time"};
  }

  /// Leaves out each part of the odd variant that the difference does not need.
  void shrink() {
    const PlanDifference::Kind kind = difference_by_order(*odd_)->kind;
    for (bool has_shrunk = true; has_shrunk && !posix::Interruption::is_pending();) {
      has_shrunk = false;
      for (const detail::Variant& simpler :
           simpler_variants(detail::Variant::parse(odd_->options.tuning.variant))) {
        if (simpler.spell() == usual_->options.tuning.variant) continue;
        PlanRun run = run_once(options_with(simpler.spell()));
        ++summary_.shrinking_runs;
        const std::optional<PlanDifference> difference = difference_by_order(run);
        has_shrunk = difference && difference->kind == kind;
        if (!has_shrunk) continue;
        odd_ = std::move(run);
        break;
      }
    }
    summary_.minimal = !posix::Interruption::is_pending();
  }

  Finding explain() const {
    const PlanDifference difference = *difference_by_order(*odd_);
    const std::optional<SumPair> sums = first_differing_sum(usual_->trail, odd_->trail);
    PlanRun one = *usual_;
    PlanRun other = *odd_;
    for (PlanRun* const run : {&one, &other}) {
      run->trail.results = sums && !posix::Interruption::is_pending()
                               ? run_once(run->options, sums->first->place).trail.results
                               : std::vector<Output>();
    }
    return order_dependence(difference, one, other);
  }

  const Subject& subject_;
  const SearchOptions& search_;
  const SearchRules& rules_;
  Exploration summary_;
  Spreads spreads_;
  bool has_outputs_ = false;
  std::set<std::uint64_t> results_;
  std::optional<FindingSite> failed_assertion_;
  std::optional<PlanRun> usual_;
  /// For each kind of difference from the usual run, the first that has it and other sums.
  std::vector<Suspect> suspects_;
  /// The first that behaved otherwise because of its sums.
  std::optional<PlanRun> odd_;
  /// The first that failed for some other reason, such as a race.
  std::optional<PlanRun> stray_;
};

}  // namespace

std::string obstacle_to_plan_search(const Options& options) {
  if (options.algorithm != Algorithm::automatic) return "`algorithm` fixes the plan";
  if (!options.faults.empty()) return "its faults would strike elsewhere under each plan";
  if (options.shapes_only) return "`shapes_only` leaves no sums to compare";
  return {};
}

Searched search_plans(const Subject& subject, const SearchOptions& search,
                      const SearchRules& rules) {
  return PlanExplorer(subject, search, rules).explore();
}

}  // namespace ranksim::harness
