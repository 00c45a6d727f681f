#pragma once

#include <string>
#include <string_view>

namespace ranksim::scenarios {

inline constexpr std::size_t source_bytes_max = std::size_t{16} << 20U;

/// A file's bytes as UTF-8, without a byte-order mark, and with LF for every kind of line end. They
/// may be UTF-16 or UTF-32. Throws a ScenarioError, at a line of `file`, for what is not text.
std::string decode_source(std::string_view raw, const char* file);

/// JSON escapes an emoji as two halves, which yaml-cpp refuses. Text that is not JSON stays as it
/// is.
std::string join_surrogate_escapes(std::string text);

}  // namespace ranksim::scenarios
