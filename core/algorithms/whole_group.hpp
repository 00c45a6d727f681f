// The results of a collective for all members at once, where their memory is in one process. They
// have the bits that the algorithms give, since they follow the same plan.
#pragma once

#include <span>

#include "core/model/call.hpp"
#include "core/numerics/reduction.hpp"

namespace ranksim::detail {

/// One member's memory: a buffer for each block. A call that works in place uses only `outputs`.
/// In any other, outputs without memory are passed over.
struct Party {
  const Buffer* inputs = nullptr;
  const Buffer* outputs = nullptr;
};

/// Whether `work_out` knows the call. No member of such a call finishes before all have begun.
bool can_work_out(const Call& call);

/// `call` is any member's, and `parties` are by group rank.
void work_out(const Call& call, const Reduction& reduction, std::span<const Party> parties);

}  // namespace ranksim::detail
