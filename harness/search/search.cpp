#include "harness/search/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/model/options.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "harness/recording/whole_file.hpp"
#include "harness/run/outcome.hpp"
#include "harness/sandbox/sandbox.hpp"
#include "harness/search/explorer.hpp"
#include "harness/search/plan_search.hpp"
#include "harness/search/shrinker.hpp"

namespace ranksim {
namespace harness {
namespace {

using detail::reject;

/// A program that says how long it may be silent is given that in a search too.
SearchOptions with_patience_for(const Options& options, SearchOptions search) {
  search.patience = std::max(search.patience, options.limits.patience.value_or(Duration::zero()));
  return search;
}

void validate_call(std::string_view name, const Subject& subject, const SearchOptions& search) {
  require_outside_any_rank(name);
  if (!subject.program) reject({}, "{}: expected a program, got an empty function", name);
  validate_search(subject.options, search);
}

}  // namespace

void validate_search(const Options& options, const SearchOptions& search) {
  if (detail::is_real(options)) {
    reject({}, "a search needs the emulator, since no seed repeats a run on {}",
           name_of(*options.backend));
  }
  validate_run(options);
  if (search.seeds == 0) reject({}, "search: expected 1 seed or more, got 0");
  if (search.plans == 1) reject({}, "search: expected 2 plans or more, got 1");
  if (const std::string obstacle = obstacle_to_plan_search(options);
      search.plans > 0 && !obstacle.empty())
    reject({}, "search: this job cannot be tried under other plans, since {}", obstacle);
  if (search.jobs < 0 || search.jobs > search_jobs_max)
    reject({}, "search: expected from 0 to {} jobs, got {}", search_jobs_max, search.jobs);
  if (search.patience <= Duration::zero())
    reject({}, "search: expected a patience above zero, got {}",
           detail::format_duration(search.patience));
  require_writable(search.record, recording_output);
}

Searched search_seeds(const Subject& subject, const Draft::Pointer& draft,
                      const SearchOptions& search, const SearchRules& rules) {
  validate_call("explore", subject, search);
  const SearchOptions patient = with_patience_for(subject.options, search);
  if (search.plans > 0) return search_plans(subject, patient, rules);
  return explore_seeds(subject, draft, patient, rules);
}

std::string save_recording(const Recording& recording, const SearchOptions& search, bool has_failed,
                           std::string_view title) {
  if (!search.record.empty()) {
    recording.save(search.record);
    return search.record;
  }
  if (!has_failed || search.record_dir.empty()) return {};
  // Nobody asked for this file, so it must not cost the result of a search.
  try {
    std::string path =
        place_in(search.record_dir, title, fmt::format("-{:.8}.ranksim", recording.report.digest));
    recording.save(path);
    return path;
  } catch (const UsageError& error) {
    fmt::print(stderr, "warning: there is no recording: {}\n", detail::printable(error.what()));
    return {};
  }
}

}  // namespace harness

Exploration explore(const Options& options, std::function<void(Rank&)> program,
                    const SearchOptions& search) {
  using namespace harness;
  const Options tuned = for_a_cpp_program(options);
  Searched searched;
  attended(program, [&](const detail::Program& watched) {
    searched = search_seeds({tuned, watched}, Draft::of(tuned, watched), search);
    return Outcome{.report = {.expectation = options.expect},
                   .first_skip = searched.outcome.first_skip,
                   .failed_assertion = searched.failed_assertion};
  });
  Exploration& exploration = searched.exploration;
  exploration.recording = save_recording(Recording::of(exploration.options, {}, searched.outcome),
                                         search, searched.wrong_seed.has_value(), "search");
  return std::move(exploration);
}

Shrunk shrink(const Options& options, std::function<void(Rank&)> program,
              const SearchOptions& search) {
  using namespace harness;
  const Options tuned = for_a_cpp_program(options);
  validate_call("shrink", {tuned, program}, {.jobs = search.jobs, .patience = search.patience});
  const SearchOptions patient = with_patience_for(options, search);
  Shrunk shrunk;
  attended(program, [&](const detail::Program& watched) {
    Outcome outcome = carry_out_apart(tuned, watched, patient.patience);
    if (outcome.report.passed())
      reject({}, "shrink: expected a run that fails, but seed {} passes; explore finds one",
             outcome.report.seed);
    Shrinking small = shrink_case(Case::of(Draft::of(tuned, watched), tuned), outcome, patient);
    shrunk = {std::move(small.outcome.report), small.smallest.build().options, small.runs,
              small.minimal};
    return outcome;
  });
  return shrunk;
}

}  // namespace ranksim
