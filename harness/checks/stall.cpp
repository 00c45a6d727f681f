#include <fmt/core.h>

#include <algorithm>

#include "harness/checks/check.hpp"
#include "harness/checks/stall_diagnosis.hpp"
#include "harness/ledger/history.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Reason = WaitBegan::Reason;

bool is_same_line(Site left, Site right) {
  return left.line == right.line && std::string_view(left.file) == right.file;
}

/// The run stood still, or a rank died of a CommError.
///
/// By then the evidence is gone: one timeout resets connections, and errors spread from rank to
/// rank. So each error is traced to its origin, and judged by who waited for whom at that moment.
class StallCheck final : public Check {
 public:
  explicit StallCheck(StoreHost store_host) : store_host_(store_host) {}

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* finished = event.as<CallFinished>()) {
      if (finished->failure != nullptr) note_failed_call(moment, *finished);
    } else if (const auto* ended = event.as<WaitEnded>()) {
      if (ended->failed) note_failed_wait(moment);
    } else if (const auto* threw = event.as<ProgramThrew>()) {
      note_death(moment, *threw->failure);
    } else if (const auto* stopped = event.as<RunStopped>()) {
      if (stopped->reason == RunStopped::Reason::nothing_can_move) stop_ = origin_at(moment);
    }
    if (event.rank != no_rank && !death_)
      history_.before_event(event.rank, moment.order, moment.ledger);
  }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    if (death_) {
      verdicts.push_back({explain(*death_, ledger), Verdict::Role::stall, death_->origin.order});
    } else if (stop_) {
      Standstill standstill = Standstill::of(ledger, stop_->time);
      Finding finding = diagnose(standstill, ledger)
                            .value_or(Finding{.kind = "deadlock", .message = "no rank can move"});
      finding.sites = std::move(standstill.sites);
      verdicts.push_back({std::move(finding), Verdict::Role::stall, stop_->order});
    }
  }

 private:
  /// Where trouble began: the first failure on a group, or a failed wait on the store or a socket.
  struct Origin {
    int rank;
    std::uint64_t order;
    Duration time;
    std::optional<Reason> wait{};
    ErrorKind kind = ErrorKind::foreign;
  };

  /// The failures that a rank's uncaught error may stem from.
  struct Troubles {
    std::optional<std::pair<Site, Origin>> last_wait;
    /// The line of the last call that failed on each group, most recent last.
    std::vector<std::pair<Site, GroupId>> last_calls;
    std::optional<FindingSite> first_call;
  };

  /// The first rank that a CommError ended.
  struct Death {
    int rank;
    Failure error;
    Origin origin;
    Standstill standstill;
  };

  static Origin origin_at(const Moment& moment) {
    return {moment.event.rank, moment.order, moment.event.time};
  }

  void note_failed_call(const Moment& moment, const CallFinished& finished) {
    const int rank = moment.event.rank;
    const Ledger& ledger = moment.ledger;
    const auto [first, is_first] = group_origins_.try_emplace(finished.group, origin_at(moment));
    if (is_first) {
      first->second.wait = Reason::call;
      first->second.kind = finished.failure->kind;
      history_.mark(moment.order);
    }
    const PendingCall& call = ledger.rank(rank).groups.at(finished.group).pending.front();
    Troubles& troubles = troubles_[rank];
    std::erase_if(troubles.last_calls,
                  [&](const auto& each) { return each.second == finished.group; });
    troubles.last_calls.emplace_back(call.site, finished.group);
    if (troubles.first_call) return;
    troubles.first_call =
        ledger.site(rank, call.site, "waiting in " + ledger.call_name(call, finished.group));
  }

  void note_failed_wait(const Moment& moment) {
    const std::optional<Wait>& wait = moment.ledger.rank(moment.event.rank).wait;
    if (!wait || wait->reason == Reason::call) return;
    auto& last_wait = troubles_[moment.event.rank].last_wait;
    if (last_wait) history_.unmark(last_wait->second.order);
    last_wait = {wait->site, origin_at(moment)};
    last_wait->second.wait = wait->reason;
    history_.mark(moment.order);
  }

  /// An error carries the line of the call or wait that it came from.
  Origin origin_of(const Moment& moment, const Failure& error) {
    const Troubles& troubles = troubles_[moment.event.rank];
    const auto& calls = troubles.last_calls;
    const auto call = std::ranges::find_if(calls.rbegin(), calls.rend(), [&](const auto& each) {
      return is_same_line(each.first, error.site);
    });
    if (call != calls.rend()) return group_origins_.at(call->second);

    const bool is_of_wait =
        troubles.last_wait && is_same_line(troubles.last_wait->first, error.site);
    // A call that was queued behind the last failed one has another line.
    if (!is_of_wait && !calls.empty() &&
        group_origins_.at(calls.back().second).kind == error.kind) {
      return group_origins_.at(calls.back().second);
    }
    Origin origin = is_of_wait ? troubles.last_wait->second : origin_at(moment);
    origin.kind = error.kind;
    return origin;
  }

  void note_death(const Moment& moment, const Failure& error) {
    if (death_ || error.kind == ErrorKind::usage || error.kind == ErrorKind::foreign) return;
    const Origin origin = origin_of(moment, error);
    death_ = {moment.event.rank, error, origin,
              Standstill::of(history_.rewind(moment.ledger, origin.order), origin.time)};
  }

  Finding explain(const Death& death, const Ledger& ledger) const {
    Finding finding = name_cause(death, ledger);
    finding.sites = death.standstill.sites;
    if (death.origin.kind == ErrorKind::timeout) return finding;

    // A closed connection fails a call at once, when other ranks may still be on their way. Where
    // those ended up says more than where they were.
    std::erase_if(finding.sites, [&](FindingSite& site) {
      const auto troubles = troubles_.find(site.rank);
      const RankRecord& record = ledger.rank(site.rank);
      if (troubles != troubles_.end() && troubles->second.first_call) {
        site = *troubles->second.first_call;
      } else if (record.uncaught) {
        site = ledger.site(site.rank, record.uncaught->site,
                           site.rank == death.rank ? "" : "failed too");
      } else if (record.has_ended) {
        return true;
      }
      return false;
    });
    return finding;
  }

  Finding name_cause(const Death& death, const Ledger& ledger) const {
    const Origin& origin = death.origin;
    const std::string error = fmt::format("rank {}: {}", death.rank, death.error.message);
    const bool is_timeout = origin.kind == ErrorKind::timeout;
    const bool is_network = origin.kind == ErrorKind::network;

    // A refused connect or a lost store is no wait in vain, and nor is an abort.
    if (is_timeout || (is_network && origin.wait == Reason::call)) {
      std::optional<Finding> finding = diagnose(death.standstill, ledger);
      if (finding && (is_timeout || finding->kind != "late_rank")) {
        finding->message += "\nthe first uncaught error was on " + error;
        return *std::move(finding);
      }
    }
    if (origin.wait == Reason::store
            ? is_network
            : origin.wait == Reason::call && origin.kind == ErrorKind::store) {
      const Standstill::State host = death.standstill.state(0);
      if (store_host_ != StoreHost::rank0 || !Standstill::is_ended(host))
        return {.kind = "store_lost", .message = error};
      return {
          .kind = "store_lost",
          .message = "rank 0 ended, and the store with it, while others still used it\n" + error,
          .culprits = {0}};
    }
    const bool is_of_network =
        death.error.kind == ErrorKind::network || death.error.kind == ErrorKind::timeout;
    return {.kind = is_of_network ? "network" : "exception",
            .message = error,
            .culprits = {origin.rank}};
  }

  StoreHost store_host_;
  History history_;
  std::map<GroupId, Origin> group_origins_;
  std::map<int, Troubles> troubles_;
  std::optional<Death> death_;
  std::optional<Origin> stop_;
};

}  // namespace

std::unique_ptr<Check> make_stall_check(const Options& options) {
  return std::make_unique<StallCheck>(options.store);
}

}  // namespace ranksim::harness
