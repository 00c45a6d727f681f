#include <fmt/core.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "harness/checks/makers.hpp"
#include "harness/checks/stall/tracer.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using State = Standstill::State;

/// The run stood still, a rank died of a CommError, or faults left no rank to finish the job. The
/// other files of this folder name the cause.
class StallCheck final : public Check {
 public:
  EventKinds interests() const override {
    return tracer_.interests() | event_kinds<ProgramThrew, RunStopped, RankLost, JobRestarted>();
  }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (scenes_.empty()) {
      if (const auto* threw = event.as<ProgramThrew>()) {
        note_death(moment, *threw->failure);
      } else if (const auto* stopped = event.as<RunStopped>()) {
        note_stop(moment, stopped->reason);
      }
    }
    // The accident check reports a death that no fault caused.
    if (const auto* lost = event.as<RankLost>();
        lost != nullptr && moment.ledger.faults()[lost->fault].accident.empty())
      last_loss_ = moment.order;
    is_restarted_ |= event.as<JobRestarted>() != nullptr;
    tracer_.observe(moment);
  }

  void forget(GroupId group) override { tracer_.forget(group); }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    if (!scenes_.empty()) {
      Verdict verdict{explain(ledger), Verdict::Role::stall, scenes_.back().origin.order};
      for (const FindingSite& site : scenes_.back().standstill.sites)
        verdict.unfinished.push_back(site.rank);
      verdict.is_timeout = left_out_ || scenes_.back().origin.has_timed_out();
      verdicts.push_back(std::move(verdict));
    } else if (last_loss_ && !has_met_a_limit_) {
      conclude_from_losses(ledger, verdicts);
    }
  }

 private:
  void note_death(const Moment& moment, const Failure& error) {
    const std::optional<Origin> origin = tracer_.origin_of(moment, error);
    if (!origin) return;
    death_ = fmt::format("rank {}: {}", moment.event.rank, error.message);
    if (error.kind == ErrorKind::backend && error.message.starts_with("regroup"))
      left_out_ = moment.event.rank;
    scenes_ = tracer_.trace(*origin, moment.ledger);
  }

  void note_stop(const Moment& moment, RunStopped::Reason reason) {
    has_met_a_limit_ = reason != RunStopped::Reason::nothing_can_move;
    if (has_met_a_limit_) return;
    scenes_ = tracer_.trace({Origin::Source::standstill, no_rank, moment.order, moment.event.time},
                            moment.ledger);
  }

  /// A loss that nobody has noticed is survived, unless nobody is left or the launcher stepped in.
  void conclude_from_losses(const Ledger& ledger, std::vector<Verdict>& verdicts) const {
    Standstill standstill = Standstill::of(ledger, {});
    std::vector<int> lost = standstill.all_in(State::lost);
    if (is_restarted_) {
      std::erase_if(lost, [&](int rank) {
        return ledger.faults()[standstill.lost_to.at(rank)].kind() != Fault::Kind::crash;
      });
    }
    if (is_restarted_ ? lost.empty() : std::ssize(lost) < ledger.size()) return;
    Finding finding =
        rank_lost(lost, is_restarted_ ? "" : ", and no rank is left", standstill, ledger);
    std::erase_if(standstill.sites, [&](const FindingSite& site) {
      return !std::ranges::binary_search(lost, site.rank);
    });
    finding.sites = std::move(standstill.sites);
    verdicts.push_back({std::move(finding), Verdict::Role::independent, *last_loss_});
  }

  Finding explain(const Ledger& ledger) const {
    const Scene& first = scenes_.back();
    Finding finding = diagnose(first.origin, first.standstill, ledger);
    if (left_out_ && finding.faults.empty() && finding.kind != "late_rank")
      finding = late_to_regroup(*left_out_, ledger);
    if (finding.message.empty()) {
      finding.message = death_.value_or("a call failed");
    } else if (death_) {
      finding.message += "\nthe first uncaught error was on " + *death_;
    } else if (scenes_.size() > 1) {
      const Finding last = diagnose(scenes_[0].origin, scenes_[0].standstill, ledger);
      finding.message +=
          fmt::format("\nthe error was caught, but then {}", first_line(last.message));
    }
    if (first.origin.source == Origin::Source::store && first.origin.is_vain_wait()) {
      const std::string barrier = ledger.keys().describe_barrier(first.origin.rank);
      if (!barrier.empty()) finding.message += "\n" + barrier;
    }
    if (left_out_)
      finding.help =
          "catch regroup's BackendError on the rank that is left out, or give regroup longer";
    add_sites(first, ledger, finding);
    finding.waits = first.standstill.wait_graph();
    return finding;
  }

  void add_sites(const Scene& scene, const Ledger& ledger, Finding& finding) const {
    std::vector<int> victims;
    for (FindingSite site : scene.standstill.sites) {
      if (scene.origin.source == Origin::Source::abort && site.rank == scene.origin.rank &&
          finding.faults.empty() && finding.kind == "exception")
        continue;
      const State state = scene.standstill.state(site.rank);
      const RankRecord& record = ledger.rank(site.rank);
      const FindingSite* const failed_call = tracer_.first_failed_call(site.rank);
      // A closed connection fails a call at once, when other ranks may still be on their way. Where
      // those ended up says more than where they were.
      if (!scene.origin.is_vain_wait() && state != State::lost) {
        if (failed_call != nullptr) {
          site = *failed_call;
        } else if (record.uncaught) {
          site = ledger.site(site.rank, record.uncaught->site,
                             fmt::format("failed: {}", first_line(record.uncaught->message)));
        } else if (record.has_ended) {
          continue;
        }
      }
      const bool has_recovered = record.has_ended && !record.uncaught && record.world != world_id;
      if (has_recovered) site.note += ", but regrouped and finished";
      const bool has_suffered =
          !has_recovered && (state == State::blocked || failed_call != nullptr || record.uncaught);
      if (has_suffered && state != State::lost) victims.push_back(site.rank);
      finding.sites.push_back(std::move(site));
    }
    finding.victims = without(victims, finding.culprits);
  }

  Tracer tracer_;
  /// From the first death or the stop, back to the first cause.
  std::vector<Scene> scenes_;
  std::optional<std::string> death_;
  std::optional<std::uint64_t> last_loss_;
  /// The rank that died, if that was of coming to regroup too late.
  std::optional<int> left_out_;
  bool is_restarted_ = false;
  bool has_met_a_limit_ = false;
};

}  // namespace

std::unique_ptr<Check> make_stall_check() { return std::make_unique<StallCheck>(); }

}  // namespace ranksim::harness
