#pragma once

#include <map>
#include <ranksim/ranksim.hpp>
#include <string>

namespace ranksim::scenarios {

using Checkpoint = std::map<std::string, Tensor>;

/// The most that the store takes as one value.
inline constexpr std::int64_t checkpoint_bytes_max = std::int64_t{8} << 20U;

/// The group's first rank puts it in the store as one value, so a crash leaves the old or the new.
void save_checkpoint(const ProcessGroup& group, const Checkpoint& checkpoint);

/// The last that was saved, or an empty one. The first rank reads it for all, so that all get the
/// same one even if a rank that was thought lost is still writing.
Checkpoint load_checkpoint(const ProcessGroup& group);

}  // namespace ranksim::scenarios
