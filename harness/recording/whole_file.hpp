#pragma once

#include <string>
#include <string_view>

// Each function throws a UsageError with the path and the cause.
namespace ranksim::harness {

/// A kind of file that ranksim writes. It may replace an earlier one, and nothing else.
struct OutputKind {
  std::string_view name;
  /// Every such file has this in its first kilobyte, on that line.
  std::string_view mark;
  int line = 1;
};

inline constexpr OutputKind recording_output{"a recording", R"("format": "ranksim recording")", 2};
inline constexpr OutputKind page_output{"a page of ranksim's", "<title>ranksim</title>", 7};
inline constexpr OutputKind trace_output{"a trace", R"({"traceEvents":[)"};
inline constexpr OutputKind report_output{"a JSON report", R"({"passed":)"};
inline constexpr OutputKind shrunk_output{"a shrunk scenario", "# Shrunk from "};
inline constexpr OutputKind imported_output{"an imported scenario", "# Imported from "};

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
