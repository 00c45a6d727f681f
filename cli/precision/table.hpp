#pragma once

#include <string>

#include "cli/precision/trial.hpp"

namespace ranksim::cli {

// Each ends with a newline.
std::string table_heading(const Trial& trial);
std::string table_row(const Trial& trial, const Outcome& outcome);
std::string json_row(const Trial& trial, const Outcome& outcome);

}  // namespace ranksim::cli
