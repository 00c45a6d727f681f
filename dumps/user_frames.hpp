#pragma once

#include <string>

#include "dumps/data_tree.hpp"

namespace ranksim::dumps {

/// The user's innermost frames of an entry's stack, in plain text, with a line for each:
/// "train.py:12 in step". Libraries other than PyTorch count only where there is nothing else.
std::string user_frames(const Datum& frames);

}  // namespace ranksim::dumps
