#pragma once

#include <nlohmann/json.hpp>

#include "harness/replay/reenactment.hpp"
#include "harness/run/outcome.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {

using harness::Json;

inline Report reenact(const Options& options, const Json& transcript,
                      const harness::RunHooks& hooks = {}) {
  return harness::reenactment_of(options, Json::parse(transcript.dump()))(hooks).report;
}

}  // namespace ranksim::tests
