#pragma once

#include "bridge/protocol/client.hpp"

namespace ranksim::python {

/// The package `ranksim`, as the bridge's client.
const bridge::Client& client();

/// The package, compiled in, so that `exec` needs nothing installed.
std::span<const bridge::ClientFile> package_files();

}  // namespace ranksim::python
