#pragma once

#include <functional>
#include <ranksim/options.hpp>
#include <ranksim/rank.hpp>
#include <ranksim/report.hpp>
#include <span>
#include <string_view>

namespace ranksim {

/// Runs `program` once on each rank, and reports what went wrong, if anything. What the program
/// throws becomes a finding. This itself throws UsageError for bad options, and
/// BackendUnavailableError if the backend cannot run here.
///
/// Runs share no state, so several may be in progress at once, each on a thread of its own, except
/// under a launcher. Real ranks are forked, so what they write to captured variables stays with
/// them.
Report run(const Options& options, std::function<void(Rank&)> program);

/// What to write about a run: a path for each, or nothing. Each file appears whole or not at all.
struct RunFiles {
  std::string record{};
  std::string trace{};  ///< Chrome's trace JSON, which Perfetto opens.
  std::string html{};
};

/// `run`, which also writes those files. A path that cannot be written is a UsageError.
Report run(const Options& options, std::function<void(Rank&)> program, const RunFiles& files);

/// Every kind of finding, which is what an Expectation may name.
std::span<const std::string_view> finding_kinds();

/// The kinds that `Options::checks` may name.
std::span<const std::string_view> optional_checks();

}  // namespace ranksim
