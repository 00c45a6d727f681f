#pragma once

#include "op_work.hpp"

// Under `shapes_only`, the small results of an op that is not computed are *made up*, and so is all
// that follows from them. They are computed with like any other values, so that the ranks agree on
// them, and the run is told when the host reads one.
namespace ranksim::gpu {

/// Whether an op with these claims reads what is blank or made up.
bool reads_made_up(std::span<const Claim> claims);
/// Once an op has been computed from such inputs, or from none.
void mark_results(std::span<const Claim> claims, bool is_made_up);

/// For an op that has not been computed: what gives its small results their values, and the claims
/// that it needs. There are none if all results are blank.
struct MakingUp {
  MakingUp(const OpRules& rules, const OpWork& work);
  void operator()() const;

  std::vector<Claim> claims;

 private:
  std::vector<std::pair<at::Tensor, int>> fillings_;
};

/// It may be in a library, since one call of a trainer reads at many lines, of which few steer.
inline Site reading_site() { return current_site(true); }
/// Tells the run if the host has learnt from the op what is made up.
void tell_if_read(const c10::OperatorHandle& op, const OpRules& rules,
                  std::span<const c10::IValue> arguments, std::span<const c10::IValue> results);
/// The same for a copy, which may be computed later. Empty unless it goes to the host.
std::function<void()> teller_of_copy(const OpRules& rules, std::span<const c10::IValue> arguments);
/// Tells the run that the op has tested made-up values, so that its verdict counts for nothing.
void tell_of_void_test(const c10::OperatorHandle& op, const std::optional<std::string>& failure,
                       Site site);

}  // namespace ranksim::gpu
