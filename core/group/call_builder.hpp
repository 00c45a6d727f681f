#pragma once

#include <ranksim/process_group.hpp>

namespace ranksim::detail {

/// Checks the arguments against the call's type, and issues it only if all are good. Each
/// UsageError names the call, what was expected and what was given.
Work issue_call(const ProcessGroup& group, CallKind kind, const CallArguments& arguments,
                const CallOptions& options);

}  // namespace ranksim::detail
