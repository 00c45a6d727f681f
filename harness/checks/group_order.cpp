#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/events/remark.hpp"
#include "core/support/text.hpp"
#include "harness/checks/makers.hpp"
#include "harness/checks/open_calls.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// For one collective: the ranks that issued it after so many collectives on another group.
using Sides = pooled::Map<std::int64_t, pooled::Vector<Issuer>>;

/// `group_order`: ranks that share two groups issued collectives on them in different orders. That
/// passes while the calls are async, but hangs NCCL as soon as anything synchronises the device.
class GroupOrderCheck final : public Check {
 public:
  EventKinds interests() const override {
    return event_kinds<GroupJoined, GroupLeft, CallIssued>();
  }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* joined = event.as<GroupJoined>()) {
      groups_by_rank_.resize(static_cast<std::size_t>(moment.ledger.size()));
      if (joined->layout->size() > 1) groups_of(event.rank).push_back(joined->layout->id);
    } else if (const auto* left = event.as<GroupLeft>()) {
      std::erase(groups_of(event.rank), left->group);
    } else if (const auto* issued = moment.live_call()) {
      if (!is_point_to_point(issued->call->kind) && !gloo_groups_.contains(issued->group))
        note_collective(moment, *issued);
    }
  }

  void hear(const Remark& remark, std::uint64_t, const Ledger&) override {
    if (const auto* used = remark.as<GlooGroupUsed>()) gloo_groups_.insert(used->group);
  }

  // The ledger forgets a group only if all of its members have made all of its calls.
  void forget(GroupId group) override {
    const auto suspects = suspects_.extract(group);
    if (!suspects || confirmed_) return;
    confirmed_ = std::move(suspects.mapped().verdict);
  }

  /// A rank that never made the other call has not taken the two in another order.
  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    for (auto& [group, suspect] : suspects_) {
      const bool is_confirmed = std::ranges::all_of(suspect.behind, [&](int rank) {
        return ledger.membership(rank, group)->collectives.issued >= suspect.sequence;
      });
      if (is_confirmed && (!confirmed_ || suspect.verdict.order < confirmed_->order))
        confirmed_ = std::move(suspect.verdict);
    }
    if (confirmed_) verdicts.push_back(*std::move(confirmed_));
  }

 private:
  /// Ranks that issued some call before this collective of the other group, unlike their peers.
  struct Suspect {
    Verdict verdict;
    std::int64_t sequence;
    std::vector<int> behind;
  };

  pooled::Vector<GroupId>& groups_of(int rank) {
    return groups_by_rank_[static_cast<std::size_t>(rank)];
  }

  void note_collective(const Moment& moment, const CallIssued& issued) {
    const Ledger& ledger = moment.ledger;
    const int rank = moment.event.rank;
    const CallKey key{issued.group, issued.call->sequence};
    pooled::Map<GroupId, Sides>& sides_by_group = open_[key];
    for (const GroupId other : groups_of(rank)) {
      if (other == key.group || gloo_groups_.contains(other)) continue;
      const Membership& membership = *ledger.membership(rank, other);
      if (membership.has_failed) continue;
      sides_by_group[other][membership.collectives.issued].push_back({rank, issued.call->site});
    }
    open_.count(key, ledger, [&](const pooled::Map<GroupId, Sides>& complete) {
      for (const auto& [other, sides] : complete) {
        if (sides.size() > 1 && !suspects_.contains(other)) suspect(moment, issued, other, sides);
      }
    });
  }

  void suspect(const Moment& moment, const CallIssued& issued, GroupId other, const Sides& sides) {
    const Ledger& ledger = moment.ledger;
    const std::int64_t sequence = sides.begin()->first + 1;
    const std::string call = ledger.call_name(*issued.call, issued.group);
    const std::string rival = ledger.collective_name("collective", sequence, other);
    Finding finding{.kind = "group_order", .severity = Severity::warning};
    std::vector<int> behind;
    std::vector<int> ahead;
    for (const auto& [count, issuers] : sides) {
      for (const Issuer& issuer : issuers) {
        (count < sequence ? behind : ahead).push_back(issuer.rank);
        finding.sites.push_back(issuer.at(
            fmt::format("issued it {} {}", count < sequence ? "before" : "after", rival)));
      }
    }
    std::ranges::sort(behind);
    std::ranges::sort(ahead);
    finding.message = fmt::format("{} issued {} before {}, and {} after it", format_ranks(behind),
                                  call, rival, format_ranks(ahead));
    finding.culprits = outvoted({behind, ahead});
    Suspect suspect{{.finding = std::move(finding), .order = moment.order}, sequence, behind};
    if (ledger.knows(other)) {
      suspects_.emplace(other, std::move(suspect));
    } else if (!confirmed_) {
      confirmed_ = std::move(suspect.verdict);
    }
  }

  pooled::Vector<pooled::Vector<GroupId>> groups_by_rank_;
  OpenCalls<pooled::Map<GroupId, Sides>> open_;
  std::set<GroupId> gloo_groups_;
  std::map<GroupId, Suspect> suspects_;
  std::optional<Verdict> confirmed_;
};

}  // namespace

std::unique_ptr<Check> make_group_order_check() { return std::make_unique<GroupOrderCheck>(); }

}  // namespace ranksim::harness
