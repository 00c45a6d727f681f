#pragma once

#include "op_rules.hpp"

namespace ranksim::gpu {

/// For an op that is not computed. Tokens and labels keep their true values, so it can still throw
/// IndexError for one that its real kernel would refuse.
void require_true_indices_in_range(const OpRules& rules, std::span<const c10::IValue> arguments);

}  // namespace ranksim::gpu
