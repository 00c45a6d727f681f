#pragma once

#include <ranksim/framing.hpp>
#include <string_view>

namespace ranksim::detail {

inline constexpr std::string_view reading_from = "reading from";
inline constexpr std::string_view writing_to = "writing to";

/// Throws the TimeoutError or NetworkError that a failed read or write stands for.
[[noreturn]] void throw_io_error(IoStatus status, std::string_view verb, std::string_view peer,
                                 std::string_view progress, Site site);

}  // namespace ranksim::detail
