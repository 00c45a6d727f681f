#pragma once

#include <map>
#include <vector>

#include "harness/state/job_state.hpp"

namespace ranksim::harness {

/// One rank's call, with its own copy of the data as it was when the call began.
class CallCopy {
 public:
  explicit CallCopy(const detail::Call& original);
  CallCopy(const CallCopy&) = delete;
  CallCopy& operator=(const CallCopy&) = delete;
  ~CallCopy() = default;

  const detail::Call& call() const { return call_; }

 private:
  detail::Call call_;
  std::vector<std::byte> memory_;
};

/// Runs calls that pair once more, by the same algorithms, but with no network between them. Each
/// copy then holds the results that its rank should have got, unless that needs a missing party.
void replay_cleanly(std::map<int, CallCopy>& copies_by_group_rank, GroupId group,
                    const JobState& job);

}  // namespace ranksim::harness
