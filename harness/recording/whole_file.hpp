#pragma once

#include <string>
#include <string_view>

#include "harness/recording/output_kind.hpp"

// Each throws a UsageError with the path and the cause.
namespace ranksim::harness {

/// Readers see what was there before, or all of `text`, even if this process is killed.
void write_whole_file(const std::string& path, std::string_view text);

/// For before a long run. It passes an empty path, and leaves nothing behind. It refuses a file
/// that has something of another kind in it.
void require_writable(const std::string& path, const OutputKind& kind);

/// Likewise for a folder that `place_in` may have to make.
void require_writable_folder(const std::string& folder);

std::string read_whole_file(const std::string& path, std::size_t bytes_max);

/// The path of a file in `folder`, with the folder made, and the stem cut down to what is safe in a
/// name.
std::string place_in(const std::string& folder, std::string_view stem, std::string_view ending);

}  // namespace ranksim::harness
