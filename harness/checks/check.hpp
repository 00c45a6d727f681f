#pragma once

#include <memory>
#include <ranksim/report.hpp>
#include <vector>

#include "core/events/event.hpp"
#include "harness/ledger/ledger.hpp"

namespace ranksim::harness {

/// What a check has found, with what it takes to put the first cause first.
struct Verdict {
  enum class Role {
    /// It explains why other ranks then waited in vain, or got communication errors.
    cause_of_stall,
    /// Ranks waited in vain. Where a cause came before, this is merged into it.
    stall,
    /// It has no bearing on either.
    independent,
  };

  Finding finding;
  Role role = Role::independent;
  /// The index of the event at which it arose.
  std::uint64_t order = 0;
};

/// An event, and the state of the job just before it.
struct Moment {
  const detail::Event& event;
  std::uint64_t order;
  const Ledger& ledger;
};

/// One rule. It sees nothing but the events, and so cannot disturb the run.
class Check {
 public:
  virtual ~Check() = default;
  virtual void observe(const Moment& moment) = 0;
  virtual void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) = 0;
};

// One file each.
std::unique_ptr<Check> make_mismatch_check();
std::unique_ptr<Check> make_divergence_check();
std::unique_ptr<Check> make_program_error_check();
std::unique_ptr<Check> make_failed_check_check();
std::unique_ptr<Check> make_stall_check(const Options& options);
std::unique_ptr<Check> make_unmatched_collective_check();
std::unique_ptr<Check> make_limit_check(const Options& options);

/// Where ranks disagree, the culprits are all but the largest side, or everyone on a tie.
std::vector<int> outvoted(const std::vector<std::vector<int>>& sides);

}  // namespace ranksim::harness
