#include <ranksim/version.hpp>

namespace ranksim {

std::string_view version() { return RANKSIM_VERSION; }

}  // namespace ranksim
