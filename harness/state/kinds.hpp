#pragma once

#include <ranksim/options.hpp>
#include <string_view>

namespace ranksim::harness {

/// What to try, for a finding whose check has nothing more exact to say.
std::string_view usual_help(std::string_view kind);

/// No finding of its own: dropped, the order of a program's lines has no say in a deadlock's blame.
inline constexpr std::string_view line_order_check = "line_order";

inline bool is_real(const Options& options) {
  return options.backend.value_or(Backend::emulator) != Backend::emulator;
}

/// False on a real backend for the kinds that take more than the ranks' records of their calls.
bool can_find(std::string_view kind, const Options& options);

/// For `Report::unchecked`.
std::vector<std::string> unchecked_kinds(const Options& options);

/// Throws a UsageError if `expect` or `checks` names a kind that it cannot.
void validate_kinds(const Options& options);

}  // namespace ranksim::harness
