#pragma once

#include <span>
#include <string_view>

// Signal handlers may call these.
namespace ranksim::detail {

/// `_exit`, for ranksim's own use. From an emulated rank's stack, that would end only the rank.
[[noreturn]] void end_process(int status);

/// Whether a debugger has this process.
bool is_traced();

/// As much of a file as fits `room`. Empty if there is none.
std::string_view read_beginning(const char* path, std::span<char> room);

}  // namespace ranksim::detail
