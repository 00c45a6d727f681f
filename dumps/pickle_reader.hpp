#pragma once

#include "dumps/data_tree.hpp"

namespace ranksim::dumps {

/// Reads the plain data of pickle protocols 2 to 5. It has no way to import or call anything, and
/// throws a DumpError for an opcode that would. Texts point into `bytes`.
const Datum& read_pickle(std::string_view bytes, DataTree& tree);

}  // namespace ranksim::dumps
