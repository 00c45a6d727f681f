#pragma once

#include <string>

#include "harness/pictures/timeline.hpp"

namespace ranksim::harness {

std::string write_chrome_trace(const Timeline& timeline, const Report& report);

}  // namespace ranksim::harness
