#pragma once

#include <ranksim/site.hpp>
#include <string>

namespace ranksim::harness {

bool is_same_line(Site left, Site right);
/// "train.cpp:12".
std::string format_site(Site site);

}  // namespace ranksim::harness
