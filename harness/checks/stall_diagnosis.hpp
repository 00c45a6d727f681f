#pragma once

#include <optional>

#include "harness/ledger/standstill.hpp"

namespace ranksim::harness {

/// Why ranks waited in vain: `unmatched_call`, `deadlock` or `late_rank`. Nothing if no rank was
/// to blame. `ledger` is the state at the end of the run, when every rank has had its chance.
std::optional<Finding> diagnose(const Standstill& standstill, const Ledger& ledger);

}  // namespace ranksim::harness
