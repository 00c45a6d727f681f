#pragma once

#include <map>
#include <ranksim/report.hpp>

#include "core/model/call.hpp"
#include "core/model/event.hpp"

namespace ranksim::harness {

/// Counts the plans of the reductions with values, each as its group's first member finishes it.
class PlanTally {
 public:
  // For the calls of a group's first member alone.
  void note(int rank, const detail::CallIssued& issued);
  void note(int rank, const detail::CallFinished& finished);
  void forget_unfinished() { unfinished_.clear(); }

  std::vector<PlanUse> uses;

 private:
  void count(detail::CallKind kind, const detail::PlanSummary& plan);

  std::multimap<std::pair<int, detail::CallNumber>,
                std::pair<detail::CallKind, std::shared_ptr<const detail::PlanSummary>>>
      unfinished_;
};

}  // namespace ranksim::harness
