#pragma once

#include <optional>
#include <ranksim/report.hpp>

#include "core/context/rank_context.hpp"
#include "harness/run/run_hooks.hpp"

namespace ranksim::harness {

/// A Report, and what only a test needs to know of the run.
struct Outcome {
  /// A rank's own code never gave its process back.
  bool has_spun() const { return fatal_patience && report.findings.front().kind == "limit"; }

  Report report{};
  /// Even if that was merged into another finding.
  bool has_failed_a_check = false;
  /// Its note is the reason.
  std::optional<FindingSite> first_skip{};
  /// The first finding began with a wait that ran out of time.
  bool has_timed_out = false;
  /// Set if the program took its process down, or never gave it back: the patience that it was
  /// given.
  std::optional<Duration> fatal_patience{};
  /// It stands in for a run that timed out only because a rank was held back.
  bool was_excused = false;
  /// The first of a test framework's. Its note is the message.
  std::optional<FindingSite> failed_assertion{};
  bool was_interrupted = false;
  /// If the first finding is the program's own check or exception, what the program said in it.
  std::string program_text{};
};

/// Throws the UsageError that `run` would for these options, if any.
void validate_run(const Options& options);

/// Likewise, if the options are good but this machine's memory is too small for their ranks.
void require_room_for(const Options& options);

/// Runs do not nest.
void require_outside_any_rank(std::string_view name);

/// What a test framework does around a call of the public API, so that it hears of assertions on
/// ranks even if they run in another process. `perform` makes the runs, with the program given it.
using Perform = std::function<Outcome(const detail::Program&)>;
using Attendant = Outcome (*)(const detail::Program& program, const Perform& perform);
void set_attendant(Attendant attendant);
Outcome attended(const detail::Program& program, const Perform& perform);

/// `run`, with the rest of the outcome.
Outcome carry_out(const Options& options, const detail::Program& program,
                  const RunHooks& hooks = {});

// For other processes of this build.
std::string to_bytes(const Outcome& outcome);
Outcome outcome_from(std::string_view bytes);

/// Those of a C++ program, with NCCL's variables. Rejects what only other programs can have.
Options for_a_cpp_program(Options options);

}  // namespace ranksim::harness
