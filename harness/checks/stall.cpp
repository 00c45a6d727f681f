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
  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* finished = event.as<CallFinished>()) {
      note_outcome(moment, finished->failure != nullptr);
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
    /// What it was waiting on when it last failed, if it was.
    std::optional<WaitBegan::Reason> wait;
    std::optional<Picture> picture;
    std::uint64_t order;
  };

  void note_outcome(const Moment& moment, bool failed) {
    const int rank = moment.event.rank;
    if (!failed) {
      if (first_failure_ && first_failure_->rank == rank) first_failure_.reset();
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

  void note_end(const Moment& moment, const Failure* uncaught) {
    if (death_ || uncaught == nullptr || uncaught->kind == ErrorKind::usage ||
        uncaught->kind == ErrorKind::foreign) {
      return;
    }
    const int rank = moment.event.rank;
    death_ = {.site = moment.ledger.site(rank, uncaught->site, uncaught->message),
              .kind = uncaught->kind,
              .wait = std::nullopt,
              .picture = std::nullopt,
              .order = moment.order};
    if (const auto failed = failed_waits_.find(rank); failed != failed_waits_.end()) {
      death_->wait = failed->second;
      death_->picture = std::exchange(first_failure_, std::nullopt);
    }
  }

  /// The kind of a death that no rank's absence explains.
  static std::string plain_kind(const Death& death) {
    if (death.wait == WaitBegan::Reason::store && death.kind == ErrorKind::network)
      return "store_lost";
    if (death.wait == WaitBegan::Reason::call && death.kind == ErrorKind::store)
      return "store_lost";
    return death.kind == ErrorKind::network || death.kind == ErrorKind::timeout ? "network"
                                                                                : "exception";
  }

  static Verdict explain_death(const Death& death, const Ledger& ledger) {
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
    } else {
      finding = {.kind = plain_kind(death), .message = error, .culprits = {site.rank}};
    }
    if (death.picture) {
      finding->sites = death.picture->standstill.sites;
    } else {
      finding->sites = {{.rank = site.rank, .file = site.file, .line = site.line}};
    }
    return {*std::move(finding), Verdict::Role::stall,
            death.picture ? death.picture->order : death.order};
  }

  std::optional<Picture> first_failure_;
  /// The ranks whose last wait or call failed.
  std::map<int, WaitBegan::Reason> failed_waits_;
  std::optional<Death> death_;
  std::optional<Picture> final_;
};

}  // namespace

std::unique_ptr<Check> make_stall_check() { return std::make_unique<StallCheck>(); }

}  // namespace ranksim::harness
