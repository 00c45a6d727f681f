#pragma once

// Signal handlers may call these.
namespace ranksim::detail {

/// `_exit`, for ranksim's own use. From an emulated rank's stack, that would end only the rank.
[[noreturn]] void end_process(int status);

/// Whether a debugger has this process.
bool is_traced();

}  // namespace ranksim::detail
