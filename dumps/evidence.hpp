#pragma once

#include "dumps/outcome.hpp"

namespace ranksim::dumps {

/// What the dumps show and what they cannot, in notes of one or more lines of plain text.
std::vector<std::string> notes_on(const Job& job, const Survey& survey, const Stops& stops,
                                  const Outcome& outcome);

/// One line, with no text from the dumps.
std::string conclusion_of(const Outcome& outcome);

}  // namespace ranksim::dumps
