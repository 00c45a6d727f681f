#pragma once

#include <algorithm>
#include <ranksim/scenario.hpp>

#include "tests/support/command.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {

inline std::string shipped(const std::string& name) {
  return data_folder() + "/scenarios/" + name + ".yaml";
}

/// Runs with a timeout that a busy machine does not meet, unless the test has set a shorter one.
inline Report run_on(Backend backend, Options options, const Program& program) {
  options.backend = backend;
  options.timeout = std::min<Duration>(options.timeout, 60s);
  return run(options, program);
}

inline ::testing::AssertionResult have_equal_outputs(const Report& left, const Report& right) {
  const auto fields = [](const Output& each) {
    return std::tie(each.rank, each.name, each.dtype, each.shape, each.bytes);
  };
  if (!left.outputs.empty() && std::ranges::equal(left.outputs, right.outputs, {}, fields, fields))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "\n"
                                       << left.to_text() << "differs from\n"
                                       << right.to_text();
}

}  // namespace ranksim::tests
