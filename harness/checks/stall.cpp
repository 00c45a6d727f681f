#include <fmt/core.h>

#include "core/support/text.hpp"
#include "harness/checks/check.hpp"
#include "harness/checks/stall_diagnosis.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// The run stood still, or a rank died of a CommError.
///
/// By then the evidence is gone: one timeout resets connections, and errors spread from rank to
/// rank. So this keeps a picture of who waited for whom at the first failure, and drops it if the
/// rank that had that failure recovers.
class StallCheck final : public Check {
 public:
  explicit StallCheck(StoreHost store_host) : store_host_(store_host) {}

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* finished = event.as<CallFinished>()) {
      note_outcome(moment, finished->failure != nullptr);
      if (finished->failure != nullptr) note_failed_call(moment, finished->group);
    } else if (const auto* ended_wait = event.as<WaitEnded>()) {
      const std::optional<Wait>& wait = moment.ledger.rank(event.rank).wait;
      if (wait &&
          (wait->reason == WaitBegan::Reason::store || wait->reason == WaitBegan::Reason::socket)) {
        note_outcome(moment, ended_wait->failed);
      }
    } else if (const auto* ended = event.as<RankEnded>()) {
      note_end(moment, ended->uncaught);
    } else if (const auto* stopped = event.as<RunStopped>()) {
      if (stopped->reason == RunStopped::Reason::nothing_can_move) {
        final_ = {Standstill::of(moment.ledger, event.time), no_rank, moment.order};
      }
    }
  }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    if (death_) {
      verdicts.push_back(explain_death(*death_, ledger));
    } else if (final_) {
      Finding finding = diagnose(final_->standstill, ledger)
                            .value_or(Finding{.kind = "deadlock", .message = "no rank can move"});
      finding.sites = final_->standstill.sites;
      verdicts.push_back({std::move(finding), Verdict::Role::stall, final_->order});
    }
  }

 private:
  struct Picture {
    Standstill standstill;
    int rank;
    std::uint64_t order;
  };

  /// The first rank that a CommError ended.
  struct Death {
    FindingSite site;
    ErrorKind kind;
    bool rank0_had_ended;
    /// What it was waiting on when it last failed, if it was.
    std::optional<WaitBegan::Reason> wait;
    std::optional<Picture> picture;
    std::uint64_t order;
  };

  void note_outcome(const Moment& moment, bool failed) {
    const int rank = moment.event.rank;
    if (!failed) {
      if (first_failure_ && first_failure_->rank == rank) {
        first_failure_.reset();
        failed_calls_.clear();
      }
      failed_waits_.erase(rank);
      return;
    }
    const bool is_call = moment.event.as<CallFinished>() != nullptr;
    const std::optional<Wait>& wait = moment.ledger.rank(rank).wait;
    failed_waits_[rank] = is_call || !wait ? WaitBegan::Reason::call : wait->reason;
    if (!first_failure_ && !death_) {
      first_failure_ = {Standstill::of(moment.ledger, moment.event.time), rank, moment.order};
    }
  }

  void note_failed_call(const Moment& moment, GroupId group) {
    const int rank = moment.event.rank;
    if (failed_calls_.contains(rank)) return;
    const Ledger& ledger = moment.ledger;
    const PendingCall& call = ledger.rank(rank).groups.at(group).pending.front();
    failed_calls_[rank] =
        ledger.site(rank, call.site, "waiting in " + ledger.call_name(call, group));
  }

  /// A closed connection fails a call at once, when other ranks may still be on their way. Where
  /// their own calls then failed says more than where they were.
  std::vector<FindingSite> sites_of(const Death& death, const Picture& picture) const {
    std::vector<FindingSite> sites = picture.standstill.sites;
    for (FindingSite& site : sites) {
      const auto failed = failed_calls_.find(site.rank);
      if (death.kind != ErrorKind::timeout && failed != failed_calls_.end()) site = failed->second;
    }
    return sites;
  }

  void note_end(const Moment& moment, const Failure* uncaught) {
    if (death_ || uncaught == nullptr || uncaught->kind == ErrorKind::usage ||
        uncaught->kind == ErrorKind::foreign) {
      return;
    }
    const int rank = moment.event.rank;
    death_ = {.site = moment.ledger.site(rank, uncaught->site, uncaught->message),
              .kind = uncaught->kind,
              .rank0_had_ended = moment.ledger.rank(0).has_ended,
              .wait = std::nullopt,
              .picture = std::nullopt,
              .order = moment.order};
    if (const auto failed = failed_waits_.find(rank); failed != failed_waits_.end()) {
      death_->wait = failed->second;
      death_->picture = std::exchange(first_failure_, std::nullopt);
    }
  }

  static bool lost_store(const Death& death) {
    return (death.wait == WaitBegan::Reason::store && death.kind == ErrorKind::network) ||
           (death.wait == WaitBegan::Reason::call && death.kind == ErrorKind::store);
  }

  Verdict explain_death(const Death& death, const Ledger& ledger) const {
    const FindingSite& site = death.site;
    const std::string error = fmt::format("rank {}: {}", site.rank, site.note);
    // A refused connect or a lost store is no wait in vain, and nor is an abort.
    const bool waited_in_vain =
        death.kind == ErrorKind::timeout ||
        (death.kind == ErrorKind::network && death.wait == WaitBegan::Reason::call);
    std::optional<Finding> finding;
    if (death.picture && waited_in_vain) finding = diagnose(death.picture->standstill, ledger);
    if (finding && (finding->kind != "late_rank" || death.kind == ErrorKind::timeout)) {
      finding->message += "\nthe first uncaught error was on " + error;
    } else if (lost_store(death)) {
      finding = {.kind = "store_lost", .message = error};
      if (store_host_ == StoreHost::rank0 && death.rank0_had_ended) {
        finding->message =
            "rank 0 ended, and the store with it, while others still used it\n" + error;
        finding->culprits = {0};
      }
    } else {
      const bool is_network = death.kind == ErrorKind::network || death.kind == ErrorKind::timeout;
      finding = {
          .kind = is_network ? "network" : "exception", .message = error, .culprits = {site.rank}};
    }
    if (death.picture) {
      finding->sites = sites_of(death, *death.picture);
    } else {
      finding->sites = {{.rank = site.rank, .file = site.file, .line = site.line}};
    }
    return {*std::move(finding), Verdict::Role::stall,
            death.picture ? death.picture->order : death.order};
  }

  StoreHost store_host_;
  std::optional<Picture> first_failure_;
  /// The ranks whose last wait or call failed.
  std::map<int, WaitBegan::Reason> failed_waits_;
  /// Where each rank's first call since that picture failed.
  std::map<int, FindingSite> failed_calls_;
  std::optional<Death> death_;
  std::optional<Picture> final_;
};

}  // namespace

std::unique_ptr<Check> make_stall_check(const Options& options) {
  return std::make_unique<StallCheck>(options.store);
}

}  // namespace ranksim::harness
