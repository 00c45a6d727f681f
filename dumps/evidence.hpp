#pragma once

#include "dumps/standoff.hpp"

namespace ranksim::dumps {

/// What the dumps show and what they cannot, in notes of one or more lines of plain text.
std::vector<std::string> notes_on(const Job& job, const Survey& survey, const WaitGraph& graph,
                                  const Standoff& standoff);

/// One line, with no text from the dumps.
std::string conclusion_of(const Standoff& standoff);

}  // namespace ranksim::dumps
