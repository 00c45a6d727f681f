#pragma once

#include "dumps/data_tree.hpp"

namespace ranksim::dumps {

/// Throws a DumpError.
const Datum& read_json(std::string_view bytes, DataTree& tree);

}  // namespace ranksim::dumps
