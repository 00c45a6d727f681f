#include "harness/search/explorer.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "core/support/reject.hpp"
#include "harness/search/fair_run.hpp"
#include "harness/search/share.hpp"
#include "harness/search/shrinker.hpp"
#include "harness/search/status_line.hpp"
#include "harness/search/sweep.hpp"
#include "harness/search/tally.hpp"
#include "harness/search/task_links.hpp"
#include "harness/state/settings.hpp"
#include "posix/interruption.hpp"

namespace ranksim::harness {
namespace {

using detail::reject;

/// The first run, so that even a short search has one, and then one in eight: plain and wild by
/// turns.
bool runs_twice(std::uint64_t run) { return run % 16 == 0 || run % 16 == 9; }

class Explorer {
 public:
  Explorer(const Subject& subject, const Draft::Pointer& draft, const SearchOptions& search,
           const SearchRules& rules)
      : subject_(subject), draft_(draft), search_(search), rules_(rules) {}

  Searched search_alone() const { return conclude(make_runs({}, nullptr), search_.seeds); }

  Searched search_shard() const {
    Share share{identity(), rules_.sharding.shard};
    const ShareFiles files = files_of(share.identity);
    files.make_room_for(share.shard);
    Tally tally = make_runs(share.shard, &share);
    if (!posix::Interruption::is_pending()) files.save(share);
    return conclude_shard(std::move(tally), share.shard);
  }

  Searched merge_files() const { return merge(files_of(identity()).load_all()); }

  Searched search_with(const real::JobEnvironment& job) const {
    const std::uint64_t search = identity();
    TaskLinks tasks(job, search);
    Share own{search, tasks.shard()};
    Tally tally = make_runs(own.shard, &own);
    if (posix::Interruption::is_pending()) return conclude_shard(std::move(tally), own.shard);
    std::vector<Share> shares;
    for (const std::string& bytes : tasks.gather(own.to_bytes(), rules_.sharding.tells_all_tasks))
      shares.push_back(Share::parse(bytes, fmt::format("task {}", shares.size()), search));
    return shares.empty() ? Searched{.is_handed_over = true} : merge(shares);
  }

 private:
  std::uint64_t identity() const {
    return identify_search(rules_.provenance, subject_.options, search_);
  }

  ShareFiles files_of(std::uint64_t identity) const {
    return {rules_.sharding.folder, rules_.provenance.title(), identity};
  }

  Sweep sweep_of(Shard shard) const {
    const Options& options = subject_.options;
    return {options.seed.value_or(0), search_.seeds,
            search_.guided && options.schedule != Schedule::uniform, shard};
  }

  Options options_of(std::uint64_t run, std::uint64_t seed) const {
    Options options = subject_.options;
    options.seed = seed;
    if (runs_twice(run)) make_run_twice(options);
    return options;
  }

  Tally::Run run_from(std::uint64_t run, std::uint64_t seed, const Return& result) const {
    Options options = options_of(run, seed);
    Outcome outcome = result.outcome(options);
    if (outcome.was_excused) options = with_nobody_held_back(std::move(options), outcome.report);
    return {std::move(options), std::move(outcome)};
  }

  /// Empty for a program that is allowed to differ from run to run.
  std::string make_witness() const {
    if (is_dropped("nondeterminism", subject_.options)) return {};
    return carry_out_apart(subject_.options, subject_.program, search_.patience).report.digest;
  }

  /// Fills in `share`, unless that is null.
  Tally make_runs(Shard shard, Share* share) const {
    Tally tally(rules_.is_wrong);
    const Sweep sweep = sweep_of(shard);
    std::unordered_map<std::string, std::uint64_t> places;
    if (share != nullptr) share->witness = make_witness();
    StatusLine progress;
    const auto perform = [&](std::uint64_t run, std::uint64_t seed, emulator::Pulse* pulse,
                             Watcher* watcher) {
      Outcome outcome = carry_out_fairly(options_of(run, seed), subject_.program, pulse, watcher);
      const bool may_be_shown = run + 1 == search_.seeds || !outcome.report.findings.empty();
      if (!may_be_shown && !tally.is_wrong(outcome)) outcome.report.outputs = {};
      return outcome;
    };
    const auto take = [&](std::uint64_t run, std::uint64_t seed, const Return& result) {
      // The signal may have been what ended this run.
      if (tally.last && posix::Interruption::is_pending()) return false;
      const bool may_be_shown =
          tally.count(run_from(run, seed, result)) || run + 1 == search_.seeds;
      if (share != nullptr) {
        const auto [place, is_new] = places.try_emplace(
            may_be_shown ? result.bytes : to_bytes(Tally::gist_of(*tally.last)), places.size());
        if (is_new) share->outcomes.push_back(place->first);
        share->runs.push_back({seed, place->second});
      }
      if (const Exploration& sum = tally.summary; progress.is_due()) {
        progress.show(fmt::format("{} {} of {} seeds, {} failed",
                                  StatusLine::bar(sum.seeds, sweep.share()), sum.seeds,
                                  sweep.share(), sum.failures));
      }
      return !tally.has_had_enough();
    };
    sweep.run(perform, take, {.jobs = search_.jobs, .patience = search_.patience});
    return tally;
  }

  // A shard that has ended early has had enough spins by itself, so the whole has had them sooner.
  Searched merge(const std::vector<Share>& shares) const {
    Tally tally(rules_.is_wrong);
    const std::uint64_t lane_length = sweep_of({}).lane_length();
    std::vector<std::size_t> taken(shares.size());
    for (std::uint64_t run = 0; run < search_.seeds && !tally.has_had_enough(); ++run) {
      const std::size_t owner = run / lane_length % shares.size();
      const Share& share = shares[owner];
      if (taken[owner] == share.runs.size())
        reject({}, "shard {} lacks some of its runs", share.shard.to_string());
      const Share::Entry& entry = share.runs[taken[owner]++];
      tally.count(
          run_from(run, entry.seed, {Return::Kind::returned, share.outcomes.at(entry.outcome)}));
    }
    // A program that is not deterministic has failed by now, and that says more.
    if (!tally.wrong) require_same_program(shares);
    return conclude(std::move(tally), search_.seeds);
  }

  void require_same_program(const std::vector<Share>& shares) const {
    const std::string witness = make_witness();
    for (const Share& share : shares) {
      if (share.witness == witness) continue;
      reject({},
             "shard {} has searched another program: seed {} had the digest {} there, and has {} "
             "here; if the program may differ from run to run, drop the check nondeterminism",
             share.shard.to_string(), subject_.options.seed.value_or(0), share.witness, witness);
    }
  }

  Searched conclude_shard(Tally tally, Shard shard) const {
    tally.summary.shard = shard.to_string();
    const Options& options = subject_.options;
    if (!tally.last) {
      tally.last = {options,
                    {.report = {.ranks = options.ranks, .seed = options.seed.value_or(0)}}};
    }
    // Another shard may meet it.
    tally.last->outcome.report.expectation.reset();
    return conclude(std::move(tally), sweep_of(shard).share());
  }

  Searched conclude(Tally tally, std::uint64_t runs) const {
    Exploration& summary = tally.summary;
    summary.seeds_left_out = runs - summary.seeds;
    Tally::Run shown = tally.wrong ? *tally.wrong : tally.expected ? *tally.expected : *tally.last;
    Searched searched;
    searched.failed_assertion = tally.failed_assertion;
    if (tally.wrong) searched.wrong_seed = tally.wrong->options.seed;
    if (search_.shrink && !posix::Interruption::is_pending() && !shown.outcome.report.passed() &&
        (tally.wrong || rules_.shrinks_expected)) {
      Shrinking small = shrink_case(Case::of(draft_, shown.options), shown.outcome, search_);
      summary.shrinking_runs = small.runs;
      summary.minimal = small.minimal;
      shown = {small.smallest.build().options, std::move(small.outcome)};
      searched.shrunk = std::move(small.smallest);
      if (!tally.wrong) {
        const Finding& finding = shown.outcome.report.findings.front();
        shown.outcome.report.expectation = shown.options.expect = {finding.kind, finding.culprits};
      }
    }
    searched.exploration = std::move(summary);
    static_cast<Report&>(searched.exploration) = shown.outcome.report;
    searched.exploration.options = std::move(shown.options);
    searched.outcome = std::move(shown.outcome);
    return searched;
  }

  const Subject& subject_;
  const Draft::Pointer& draft_;
  const SearchOptions& search_;
  const SearchRules& rules_;
};

}  // namespace

Searched explore_seeds(const Subject& subject, const Draft::Pointer& draft,
                       const SearchOptions& search, const SearchRules& rules) {
  const Explorer explorer(subject, draft, search, rules);
  switch (rules.sharding.mode) {
    case Sharding::Mode::shard: return explorer.search_shard();
    case Sharding::Mode::merge: return explorer.merge_files();
    case Sharding::Mode::launcher: return explorer.search_with(rules.sharding.job);
    case Sharding::Mode::none: break;
  }
  return explorer.search_alone();
}

}  // namespace ranksim::harness
