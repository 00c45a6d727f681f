#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <ranksim/run.hpp>
#include <string>
#include <vector>

// Each run of a search has a process of its own, forked from the calling thread. So no run can
// disturb another, and what a program writes to captured variables or prints is not seen.
namespace ranksim {

struct SearchOptions {
  /// How many runs. The first has `Options::seed`, and each of the others has a seed of its own.
  std::uint64_t seeds = 1000;
  int jobs = 0;  ///< Runs at once. 0 takes every core. It changes no result.
  /// A rank whose own code runs for this long without a call to ranksim is taken to spin.
  Duration patience = std::chrono::seconds(5);
  bool shrink = true;
  /// Where the recording goes. If empty, only a search that fails writes one, into `record_dir`.
  std::string record{};
  /// If empty as well, none is written.
  std::string record_dir = "ranksim-failures";
  /// Unless it is 0, the search keeps the seed, and tries so many plans of NCCL's in its place.
  std::uint64_t plans = 0;
  /// Picks up to half of the seeds by what earlier runs did, to bring about new orders and states.
  bool guided = true;
};

/// The runs of a search whose first errors have one kind and line.
struct Cause {
  Finding finding{};       ///< As the first of them had it.
  std::uint64_t seed = 0;  ///< Of that run.
  std::uint64_t runs = 0;
  bool expected = false;
};

/// How far the plans of a search have moved the outputs of one name.
struct Spread {
  std::string name{};
  /// Of all ranks together.
  std::int64_t elements = 0;
  std::int64_t varying = 0;
  // The element whose values lie furthest apart, for the size of its tensor.
  int rank = 0;
  std::int64_t index = 0;
  double low = 0;
  double high = 0;
  /// `high - low`, as a share of the largest magnitude in that tensor.
  double relative = 0;
};

/// The report of the smallest case that was found to fail alike.
struct Shrunk : Report {
  Options options{};  ///< `run` gives this report with them.
  std::uint64_t runs = 0;
  /// False if the budget ran out while there was more to try.
  bool minimal = true;
};

/// The report of the first unexpected failure, shrunk; or else of the first run that met the
/// expectation; or else of the last run. So `as_expected()` speaks for the whole search.
struct Exploration : Report {
  /// The summary, and then the report.
  std::string to_text(const TextOptions& text_options = {}) const;
  /// The report's object, with the summary under "search".
  std::string to_json() const;

  Options options{};  ///< `run` gives this report with them.
  std::uint64_t seeds = 0;
  std::uint64_t seeds_left_out = 0;  ///< A search ends once 20 of its runs have spun.
  std::uint64_t seeds_run_twice = 0;
  /// Those that timed out only because their schedule held a rank back. They count as passed.
  std::uint64_t seeds_excused = 0;
  std::uint64_t failures = 0;     ///< The runs with an error, expected or not.
  std::vector<Cause> causes{};    ///< In the order found.
  std::vector<Cause> warnings{};  ///< Likewise, for each warning of the runs that passed.
  std::map<Fault::Kind, std::uint64_t> faults_fired{};
  std::uint64_t shrinking_runs = 0;
  bool minimal = false;     ///< Whether shrinking came to its end.
  std::string recording{};  ///< The path of the one that was written, if any.
  std::string scenario{};   ///< Likewise for the shrunk scenario, which only the command writes.

  // Of a search over plans.
  std::uint64_t plans = 0;
  std::uint64_t distinct_results = 0;  ///< How many of them differed in some sum's bits.
  /// The widest first. A program without outputs has the last result of each reducing line.
  std::vector<Spread> spreads{};
  /// For `order_dependence`, the two values of `Tuning::variant` under which the program differs.
  std::vector<std::string> variants{};

  /// Such as "2/4", if all this speaks only for that shard of a search. Empty for a whole one.
  std::string shard{};
};

/// Runs `program` in the emulator on many seeds, or under many plans. Throws UsageError for bad
/// options.
Exploration explore(const Options& options, std::function<void(Rank&)> program,
                    const SearchOptions& search = {});

/// Looks for fewer and simpler faults and fewer ranks, with which the first error keeps its kind
/// and line. Of `search`, only `jobs` and `patience` count. A UsageError if the run does not fail.
Shrunk shrink(const Options& options, std::function<void(Rank&)> program,
              const SearchOptions& search = {});

}  // namespace ranksim
