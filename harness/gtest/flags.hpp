#pragma once

#include "harness/flags/common_flags.hpp"

namespace ranksim::harness {

/// What a test binary was told. Each has an environment variable, which its flag beats.
struct TestFlags {
  /// They write to this object.
  Flags flags();

  OptionFlags options;
  SearchFlags search;
  std::string replay;
  ReplayOptions inspection;
};

/// Throws a UsageError that names a bad variable, or the flags that do not go together.
TestFlags test_flags();

/// `options`, with what the flags say. A seed or backend that the test has set stands; its rank
/// count, which is always set, gives way.
Options with_test_flags(Options options, const TestFlags& flags = test_flags());

std::string test_flags_help();

/// A test has found that its backend cannot run here, for which the program exits with 3.
inline bool was_backend_unavailable = false;

}  // namespace ranksim::harness
