#pragma once

#include <map>
#include <string>

namespace ranksim::harness {

/// The texts of files by their names, which stand for what is on disk.
using Sources = std::map<std::string, std::string>;

/// That line of the file, without its indent, safe to print and cut to a screen's width. Empty if
/// there is no such file or line.
std::string source_line(const std::string& file, int line, const Sources& sources = {});

}  // namespace ranksim::harness
