#pragma once

#include <string_view>

namespace ranksim {

/// The release that is linked, such as "0.1.0".
std::string_view version();

}  // namespace ranksim
