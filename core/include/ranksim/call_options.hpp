#pragma once

#include <optional>
#include <ranksim/duration.hpp>
#include <ranksim/site.hpp>

namespace ranksim {

struct CallOptions {
  /// Counted from when the call is issued. Unset: the default of the run, socket or store.
  std::optional<Duration> timeout{};
  Site site = Site::here();
};

}  // namespace ranksim
