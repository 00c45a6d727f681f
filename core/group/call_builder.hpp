#pragma once

#include <ranksim/process_group.hpp>

namespace ranksim::detail {

/// Issues the call only if the arguments fit its type. Each UsageError names the call, what was
/// expected and what was given. A blocking call is waited for, unless it is part of a batch, and
/// its Work may be empty.
Work issue_call(const ProcessGroup& group, CallKind kind, const CallArguments& arguments,
                const CallOptions& options, bool is_blocking = false);

}  // namespace ranksim::detail
