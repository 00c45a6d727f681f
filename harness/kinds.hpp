#pragma once

#include <ranksim/options.hpp>
#include <string_view>

namespace ranksim::harness {

/// What to try, for a finding whose check has nothing more exact to say.
std::string_view usual_help(std::string_view kind);

/// Throws a UsageError if `expect` or `checks` names a kind that it cannot.
void validate_kinds(const Options& options);

}  // namespace ranksim::harness
