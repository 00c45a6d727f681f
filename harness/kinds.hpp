#pragma once

#include <ranksim/options.hpp>
#include <string_view>

namespace ranksim::harness {

/// What to try, for a finding whose check has nothing more exact to say.
std::string_view usual_help(std::string_view kind);

inline bool is_real(const Options& options) {
  return options.backend.value_or(Backend::emulator) != Backend::emulator;
}

/// False on a real backend for the kinds that take more than the ranks' records of their calls.
bool can_find(std::string_view kind, const Options& options);

/// Throws a UsageError if `expect` or `checks` names a kind that it cannot.
void validate_kinds(const Options& options);

}  // namespace ranksim::harness
