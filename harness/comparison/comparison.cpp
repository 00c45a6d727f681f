#include "harness/comparison/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/model/options.hpp"
#include "core/model/tuning_variables.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/comparison/gauge.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/sandbox/watched_run.hpp"
#include "harness/search/plan_variants.hpp"
#include "harness/search/search.hpp"
#include "harness/search/status_line.hpp"

namespace ranksim {
namespace harness {
namespace {

using detail::reject;

constexpr int trials_max = 64;

/// Runs 0 and 1 are the two arrangements as they are. The trials follow, for each by turns.
class Comparer {
 public:
  Comparer(const std::array<Arrangement, 2>& sides, const CompareOptions& options)
      : sides_(sides),
        options_(options),
        files_(2 + (2 * static_cast<std::size_t>(options.trials))) {}

  Comparison compare() && {
    StatusLine progress;
    const auto task = [&](std::uint64_t run, const ChildHandle& child) {
      return perform(run, child);
    };
    const auto take = [&](std::uint64_t run, const Return& result) {
      if (progress.is_due())
        progress.show(fmt::format("made {} of up to {} runs", run + 1, files_.size()));
      return count(run, WatchedRun::from(result, options_of(run)));
    };
    run_apart(files_.size(), task, take, {.jobs = options_.jobs, .patience = options_.patience});
    for (const std::size_t side : {0U, 1U}) {
      const Arrangement& own = sides_.at(side);
      result_.names.at(side) =
          own.name.empty() ? detail::count_of(own.options.ranks, "rank") : own.name;
    }
    conclude();
    if (result_.passed() && result_.trials > 0) require_repeats();
    return std::move(result_);
  }

 private:
  Options options_of(std::uint64_t run) const {
    Options options = sides_.at(run % 2).options;
    if (run < 2) return options;
    options.tuning.nudge = options.tuning.nudge.value_or(0) + run;
    options.tuning.variant = plan_variant((run / 2) - 1).spell();
    return options;
  }

  std::string perform(std::uint64_t run, const ChildHandle& child) {
    SampleKeeper keeper(files_[run]);
    Outcome outcome = carry_out(
        options_of(run), sides_.at(run % 2).program,
        {.watchers = {&keeper}, .pulse = child.pulse(), .interruption = &keeper.has_enough});
    if (keeper.failure) std::rethrow_exception(keeper.failure);
    outcome.report.outputs = {};
    if (outcome.was_interrupted)
      std::erase_if(outcome.report.findings,
                    [](const Finding& each) { return each.kind == "limit"; });
    return WatchedRun{std::move(outcome), to_bytes(keeper.samples)}.to_bytes();
  }

  std::unique_ptr<SampledRun> samples_of(std::uint64_t run, const WatchedRun& watched) {
    return std::make_unique<SampledRun>(
        watched.notes.empty() ? std::vector<Sample>() : samples_from(watched.notes),
        std::move(files_[run]));
  }

  /// False once more trials could change nothing.
  bool count(std::uint64_t run, WatchedRun watched) {
    std::unique_ptr<SampledRun> sampled = samples_of(run, watched);
    if (run < 2) {
      was_stopped_ |= watched.outcome.was_interrupted;
      result_.reports.at(run) = std::move(watched.outcome.report);
      runs_.at(run) = std::move(sampled);
      if (run == 0) return true;
      gauge_.emplace(std::array<const SampledRun*, 2>{runs_[0].get(), runs_[1].get()},
                     std::array{!result_.reports[0].passed(), !result_.reports[1].passed()},
                     options_.margin);
    } else {
      gauge_->add_trial(run % 2, *sampled);
      ++result_.trials;
      if (const Report& report = watched.outcome.report; !report.passed() && trial_error_.empty())
        trial_error_ = "\none failed with: " + report.findings.front().message;
    }
    result_.tensors = gauge_->gaps();
    const auto first = std::ranges::find_if(result_.tensors, &TensorGap::departs);
    return first != result_.tensors.end() && first->problem.empty();
  }

  /// Whatever changes from run to run has moved the trials too, and has passed for rounding.
  void require_repeats() {
    for (const std::size_t side : {0U, 1U}) files_[side] = SampleFile();
    const auto task = [&](std::uint64_t run, const ChildHandle& child) {
      return perform(run, child);
    };
    const auto take = [&](std::uint64_t run, const Return& result) {
      const SampledRun::Key* const unlike =
          runs_.at(run)->first_unlike(*samples_of(run, WatchedRun::from(result, options_of(run))));
      if (unlike == nullptr) return true;
      const auto& [role, name, step] = *unlike;
      result_.verdict = Comparison::Verdict::undecided;
      result_.doubt = fmt::format(
          "{} is not the same in two runs of {}, so rounding cannot be measured; seed every "
          "generator",
          name_of(TensorGap{role, name, step}), run == 0 ? 'A' : 'B');
      return false;
    };
    run_apart(std::min<std::uint64_t>(2, static_cast<std::uint64_t>(result_.trials)), task, take,
              {.jobs = options_.jobs, .patience = options_.patience});
  }

  /// Its place among the tensors.
  std::optional<std::size_t> first_departure() const {
    const std::vector<TensorGap>& tensors = result_.tensors;
    auto first = std::ranges::find_if(tensors, &TensorGap::departs);
    if (first == tensors.end()) return std::nullopt;
    for (auto each = first; each != tensors.end() && first->role != TensorGap::Role::output;
         ++each) {
      if (each->role == first->role && each->step == first->step &&
          excess_of(*each) > excess_of(*first))
        first = each;
    }
    return static_cast<std::size_t>(first - tensors.begin());
  }

  void conclude() {
    const std::optional<std::size_t> first = first_departure();
    const std::optional<std::int64_t> blurred = gauge_->first_blurred_step();
    const std::optional<std::int64_t> apart = runs_[0]->first_step_apart(*runs_[1]);
    const auto comes_before = [&](const TensorGap& gap) {
      return gap.role != TensorGap::Role::output && gap.step < apart;
    };
    if (apart && !(first && comes_before(result_.tensors[*first]))) {
      result_.doubt = fmt::format(
          "their loss scalers have skipped different batches by step {}; give both a lower "
          "init_scale",
          *apart);
    } else if (first &&
               (gauge_->has_been_tried(*first) || !result_.tensors[*first].problem.empty())) {
      result_.verdict = Comparison::Verdict::departs;
      result_.departure = result_.tensors[*first];
    } else if (!result_.reports[0].passed() || !result_.reports[1].passed()) {
      result_.doubt = fmt::format("{} failed", result_.reports[1].passed()   ? "A"
                                               : result_.reports[0].passed() ? "B"
                                                                             : "both A and B");
    } else if (first) {
      result_.doubt = fmt::format("{} differs, but no perturbed run got as far as that{}",
                                  name_of(result_.tensors[*first]), trial_error_);
    } else if (result_.tensors.empty()) {
      result_.doubt =
          "there is nothing to compare, since neither made an output or stepped a torch.optim "
          "optimizer";
    } else if (const TensorGap* const spoilt = gauge_->first_with_nans()) {
      result_.doubt = fmt::format("{} has NaNs in both", name_of(*spoilt));
    } else if (blurred == 1) {
      result_.doubt = "from the first step on, rounding alone could explain half of the values";
    } else {
      result_.verdict = Comparison::Verdict::within_rounding;
      std::vector<std::string> doubts;
      if (blurred) {
        doubts.push_back(fmt::format(
            "from step {} on, rounding alone could explain half of the values, so those show "
            "little",
            *blurred));
      }
      if (was_stopped_) doubts.emplace_back("the jobs were stopped there, before their end");
      result_.doubt = detail::join(doubts, "\n");
    }
  }

  const std::array<Arrangement, 2>& sides_;
  const CompareOptions& options_;
  std::vector<SampleFile> files_;
  std::array<std::unique_ptr<SampledRun>, 2> runs_;
  std::optional<Gauge> gauge_;
  bool was_stopped_ = false;
  std::string trial_error_;
  Comparison result_;
};

}  // namespace

void validate_comparison(const Options& options, const CompareOptions& compare) {
  if (detail::is_real(options))
    reject({}, "compare: expected the emulator, got the backend {}", name_of(*options.backend));
  if (options.shapes_only) reject({}, "compare: `shapes_only` leaves no values to compare");
  if (!options.faults.empty() || options.expect)
    reject({},
           "compare: expected a job without faults or `expect`, since it compares healthy runs");
  validate_search(options, {.jobs = compare.jobs, .patience = compare.patience});
  if (compare.trials < 1 || compare.trials > trials_max)
    reject({}, "compare: expected from 1 to {} trials, got {}", trials_max, compare.trials);
  if (!(compare.margin >= 1) || !std::isfinite(compare.margin))
    reject({}, "compare: expected a finite margin of 1 or more, got {}", compare.margin);
  require_writable(compare.html, page_output);
}

Comparison compare_runs(const std::array<Arrangement, 2>& sides, const CompareOptions& options) {
  require_outside_any_rank("compare");
  for (const Arrangement& side : sides) {
    if (!side.program) reject({}, "compare: expected a program, got an empty function");
    validate_comparison(side.options, options);
  }
  return Comparer(sides, options).compare();
}

}  // namespace harness

Comparison compare(const Arrangement& first, const Arrangement& second,
                   const CompareOptions& options) {
  std::array sides{first, second};
  Comparison comparison;
  for (Arrangement& side : sides) side.options = detail::with_environment(std::move(side.options));
  // So that a test framework's assertions on the ranks count, both programs are attended.
  harness::attended(first.program, [&](const detail::Program& one) {
    sides[0].program = one;
    return harness::attended(second.program, [&](const detail::Program& other) {
      sides[1].program = other;
      comparison = harness::compare_runs(sides, options);
      return harness::Outcome{};
    });
  });
  if (!options.html.empty())
    harness::write_whole_file(options.html, harness::comparison_page(comparison));
  return comparison;
}

}  // namespace ranksim
