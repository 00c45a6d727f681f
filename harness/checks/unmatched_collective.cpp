#include <fmt/core.h>

#include <map>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `unmatched_call`, where nobody waited: some members made a call that was empty, or that they
/// never waited for, and the others did not make it.
class UnmatchedCollectiveCheck final : public Check {
 public:
  EventKinds interests() const override { return event_kinds<CallIssued, GroupAborted>(); }
  bool minds_routine() const override { return false; }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* issued = event.as<CallIssued>()) {
      const Call& call = *issued->call;
      Latest& latest = latest_[issued->group];
      if (call.sequence <= latest.call.sequence) return;
      latest.call = moment.job.summarise(call, issued->group);
      latest.first_rank = event.rank;
      latest.order = moment.order;
    } else if (const auto* aborted = event.as<GroupAborted>()) {
      latest_[aborted->group].has_failed = true;
    }
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    // Otherwise a finding, or an error that the program has caught, explains the missing calls.
    if (!job.all_returned() || job.has_any_failed()) return;
    for (const auto& [group, latest] : std::map(latest_.begin(), latest_.end())) {
      if (latest.has_failed) continue;
      std::vector<int> came;
      std::vector<int> absent;
      for (const int member : sorted_set(job.members(group).expand())) {
        const std::int64_t issued = job.collectives_issued(member, group);
        RANKSIM_ASSERT(issued <= latest.call.sequence);
        (issued == latest.call.sequence ? came : absent).push_back(member);
      }
      if (absent.empty()) continue;

      Finding finding{.kind = "unmatched_call",
                      .message = fmt::format("{} issued {}, but {} ended without making that call",
                                             format_ranks(came), job.call_name(latest.call),
                                             format_ranks(absent)),
                      .culprits = outvoted({Side{came}, Side{absent}})};
      finding.sites.push_back(job.site(latest.first_rank, latest.call.site, ""));
      verdicts.push_back({std::move(finding), Verdict::Role::stall, latest.order, {"buffer_race"}});
    }
  }

  void forget(GroupId group) override { latest_.erase(group); }

 private:
  /// The furthest collective that any member of a group has issued.
  struct Latest {
    PendingCall call{};
    int first_rank = 0;
    std::uint64_t order = 0;
    bool has_failed = false;
  };

  pooled::HashMap<GroupId, Latest> latest_;
};

}  // namespace

std::unique_ptr<Check> make_unmatched_collective_check(const Options&) {
  return std::make_unique<UnmatchedCollectiveCheck>();
}

}  // namespace ranksim::harness
