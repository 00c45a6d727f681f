#pragma once

#include "harness/run/outcome.hpp"

// Carries GoogleTest's assertions from ranks to the test, as events of the run.
namespace ranksim::harness {

/// Calls `use` with a form of `program` whose failures and skips go to the run, and not the test.
void with_rank_reporters(const detail::Program& program,
                         const std::function<void(const detail::Program&)>& use);

void skip_test(Site site, const std::string& reason);

}  // namespace ranksim::harness
