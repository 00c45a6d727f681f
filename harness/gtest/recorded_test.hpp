#pragma once

#include "harness/recording/recording.hpp"

// Matches the recording of --replay with the run that it is of.
namespace ranksim::harness {

/// The current test, and the number of the run that it is about to make.
Provenance next_test_run();

/// Unless --gtest_filter says otherwise, only the recording's test will run. Throws UsageError if
/// the file is no recording of a test.
void select_recorded_test(const std::string& path);

/// Null if the recording at `path` is of another run.
const Recording* recording_of(const Provenance& run, const std::string& path);

/// For when all tests have run. Throws UsageError if the recorded run never came.
void require_replayed(const std::string& path);

}  // namespace ranksim::harness
