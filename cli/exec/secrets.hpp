#pragma once

#include <string>
#include <vector>

namespace ranksim::cli {

/// A command as it may be written to a file. No rule can tell every secret, so this keeps only
/// what is plainly none: the program, the names of flags, short numbers, and files that exist.
std::vector<std::string> without_secrets(const std::vector<std::string>& words);

}  // namespace ranksim::cli
