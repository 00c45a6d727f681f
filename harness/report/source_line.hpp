#pragma once

#include <string>

namespace ranksim::harness {

/// That line of the file, without its indent, safe to print and cut to a screen's width. Empty if
/// there is no such file or line.
std::string source_line(const std::string& file, int line);

}  // namespace ranksim::harness
