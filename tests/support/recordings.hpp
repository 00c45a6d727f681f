#pragma once

#include <string>
#include <string_view>

namespace ranksim::tests {

/// The text of a recording that has been edited, with a checksum that matches again.
std::string with_right_checksum(std::string_view text);

}  // namespace ranksim::tests
