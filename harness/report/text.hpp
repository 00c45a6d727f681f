#pragma once

#include <ranksim/report.hpp>
#include <span>

#include "harness/report/terminal.hpp"

namespace ranksim::harness {

/// The line that ends a list which was cut short, if it was.
std::string format_rest(std::size_t count, std::size_t shown_max, std::string_view things);

/// "[1, 2, ...]".
std::string format_values(std::span<const std::byte> bytes, DType dtype);

/// The faults that fired and led to no finding, and the restarts.
std::string format_history(const Report& report, Painter paint);

/// One line: the verdict, and what identifies the run.
std::string format_summary(const Report& report, Painter paint);

/// A real run can only be made again, and may go otherwise.
inline std::string_view replay_label(const Report& report) {
  return report.backend == Backend::emulator ? "replay:" : "rerun:";
}

/// What a command to repeat a run needs for its backend, after a space. Empty for the emulator.
std::string backend_flags(const Options& options);

}  // namespace ranksim::harness
