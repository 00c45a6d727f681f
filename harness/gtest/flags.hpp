#pragma once

#include <ranksim/search.hpp>
#include <string>

namespace ranksim::harness {

/// What a test binary was told. Each has an environment variable, which its flag beats.
struct TestFlags {
  std::optional<Backend> backend;
  std::optional<int> ranks;
  std::optional<std::uint64_t> seed;
  std::optional<Duration> patience;
  bool share_gpu = false;
  bool is_strict = false;
  /// Whether `search.seeds` was given.
  bool searches = false;
  SearchOptions search;
  std::string replay;
  std::optional<std::uint64_t> stop_at;
  bool traps = false;
  std::string trace;
  std::string html;
};

/// Throws a UsageError that names a bad variable, or the flags that do not go together.
TestFlags test_flags();

/// `options`, with what the flags say. A seed or backend that the test has set stands; its rank
/// count, which is always set, gives way.
Options with_test_flags(Options options, const TestFlags& flags = test_flags());

std::string test_flags_help();

/// A test has found that its backend cannot run here, for which the program exits with 3.
void note_unavailable_backend();
bool was_backend_unavailable();

}  // namespace ranksim::harness
