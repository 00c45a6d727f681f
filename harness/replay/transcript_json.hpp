#pragma once

#include <string_view>

#include "harness/replay/steps.hpp"
#include "harness/report/json_fwd.hpp"

// A stored format, which every later release must read: add names to it, and change none.
namespace ranksim::harness {

Json transcript_to_json(const Transcript& transcript);
/// Checks each step's form, and not its sense. Throws as `refuse_step` does.
Transcript transcript_from_json(const Json& json);

/// Throws a std::invalid_argument that names the step, by its place from 1, and the cause.
[[noreturn]] void refuse_step(std::size_t index, std::string_view cause);

}  // namespace ranksim::harness
