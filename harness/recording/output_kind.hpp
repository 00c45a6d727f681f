#pragma once

#include <string_view>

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

}  // namespace ranksim::harness
