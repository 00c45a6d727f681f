#pragma once

#include <ranksim/store.hpp>

namespace ranksim::detail {

class RankContext;

/// A new connection to the launcher's store, for ranksim's own keys of this attempt.
Store open_internal_store(RankContext& context, const CallOptions& options);

/// Whether a call has found the store's connection gone.
bool is_lost(const Store& store);

}  // namespace ranksim::detail
