#pragma once

#include "harness/run/outcome.hpp"

namespace ranksim::harness {

/// The run by which a test is to be judged.
struct Staged {
  Outcome outcome;
  /// For one that is wrong: how it was found, and the commands that repeat it.
  std::string footer{};
};

bool is_skipped(const Outcome& outcome);
/// Whether the run is wrong.
bool fails_the_test(const Outcome& outcome);

/// Makes one of a test's runs as the flags ask: once, as a search, or from a recording. It writes
/// the files that they name, and the recording of a run that is wrong. `options` are the test's
/// own.
Staged stage_test_run(const Options& options, const detail::Program& program);

}  // namespace ranksim::harness
