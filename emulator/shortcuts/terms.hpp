#pragma once

#include "core/model/call.hpp"
#include "core/planning/plan.hpp"
#include "core/support/hash.hpp"

namespace ranksim::emulator {

/// All that the transfers and the results of a collective depend on, but for its group and values.
struct Terms {
  Terms() = default;
  explicit Terms(const detail::Call& call)
      : kind(call.kind),
        dtype(call.dtype),
        op(call.op.kind),
        root(call.peer),
        parts(call.meta ? -call.parts : call.parts) {
    for (const detail::Buffer& block : call.widest_side())
      counts = detail::hash_word(counts, static_cast<std::uint64_t>(block.count));
    if (const auto* const planned = static_cast<const detail::Plan*>(call.plan.get())) {
      plan = planned->signature;
      rules = planned->setting->rules.get();
    }
  }

  friend bool operator==(const Terms&, const Terms&) = default;

  /// It holds an address, so it must not reach a digest.
  std::uint64_t hash() const {
    return detail::hash_fields(kind, dtype, op, root, parts, counts, plan,
                               reinterpret_cast<std::uintptr_t>(rules));
  }

  detail::CallKind kind{};
  DType dtype{};
  ReduceOp::Kind op{};
  int root = 0;
  int parts = 0;  ///< Negative for meta tensors.
  std::uint64_t counts = 0;
  std::uint64_t plan = 0;
  const detail::PlanRules* rules = nullptr;
};

}  // namespace ranksim::emulator
