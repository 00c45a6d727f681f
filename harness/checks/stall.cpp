#include <fmt/core.h>

#include <algorithm>

#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/checks/skips.hpp"
#include "harness/checks/table.hpp"
#include "harness/diagnosis/error_origins.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using State = WaitGraph::State;

/// One way in which ranks came to grief.
struct Trouble {
  /// From a death or the stop, back to the first cause.
  std::vector<Scene> scenes;
  std::optional<std::string> death{};
  /// The rank that died, if that was of coming to regroup too late.
  std::optional<int> left_out{};
};

/// The run stood still, a rank died of a CommError, or the job did not make up for a lost rank. The
/// rules in harness/diagnosis name the cause.
class StallCheck final : public Check {
 public:
  EventKinds interests() const override {
    return origins_.interests() | event_kinds<ProgramThrew, RunStopped, RankLost, JobRestarted>();
  }

  bool minds_successes() const override { return origins_.has_seen_trouble(); }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (const auto* threw = event.as<ProgramThrew>()) {
      note_death(moment, *threw->failure);
    } else if (const auto* stopped = event.as<RunStopped>()) {
      has_met_a_limit_ = is_at_a_limit(*stopped, moment.job);
      const Origin stand{Origin::Source::nothing_moves, no_rank, moment.order, event.time};
      if (!has_met_a_limit_ && is_news(stand, moment.job))
        troubles_.push_back({origins_.trace(stand, moment.job)});
    } else if (const auto* lost = event.as<RankLost>()) {
      // The accident check reports a death that no fault caused.
      if (moment.job.faults()[lost->fault].accident.empty()) losses_[event.rank] = moment.order;
    } else if (tells_of_trouble(event, moment.job)) {
      last_notice_ = moment.order;
    }
    is_restarted_ |= event.as<JobRestarted>() != nullptr;
    origins_.observe(moment);
  }

  void forget(GroupId group) override { origins_.forget(group); }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    for (Trouble& trouble : troubles_) {
      RANKSIM_ASSERT(!trouble.scenes.empty());
      Scene& first = trouble.scenes.back();
      if (first.origin.is_vain_wait()) first.wait_graph.add_late_providers(job.keys());
      Verdict verdict{explain(trouble, job), Verdict::Role::stall, first.origin.order};
      if (&trouble != &troubles_.back() && follows_from_a_skip(verdict.finding, job)) continue;
      verdict.unfinished = ranks_of(first.wait_graph.sites);
      verdict.is_timeout = trouble.left_out || first.origin.has_timed_out();
      verdicts.push_back(std::move(verdict));
      return;
    }
    if (!losses_.empty() && !has_met_a_limit_) conclude_from_losses(job, verdicts);
  }

 private:
  /// Whether the program has learnt that something is wrong.
  static bool tells_of_trouble(const Event& event, const JobState& job) {
    const auto* ended = event.as<WaitEnded>();
    // A watchdog aborts a group that has a call stuck. Any other abort is just a teardown.
    if (const auto* aborted = event.as<GroupAborted>()) {
      const Membership* const membership = job.membership(event.rank, aborted->group);
      return membership != nullptr && !membership->pending.empty();
    }
    return (ended != nullptr && ended->failed) || event.as<FailureRaised>() != nullptr ||
           event.as<Regrouped>() != nullptr;
  }

  /// The first trouble is the one to explain, unless a skip may turn out to excuse it.
  bool is_news(const Origin& origin, const JobState& job) const {
    constexpr std::size_t troubles_max = 32;
    const auto is_the_same = [&](const Trouble& trouble) {
      return trouble.scenes.front().origin.order == origin.order;
    };
    return troubles_.empty() || (job.has_any_skipped() && troubles_.size() < troubles_max &&
                                 std::ranges::none_of(troubles_, is_the_same));
  }

  void note_death(const Moment& moment, const Failure& error) {
    if (!troubles_.empty() && !moment.job.has_any_skipped()) return;
    const std::optional<Origin> origin = origins_.origin_of(moment, error);
    if (!origin || !is_news(*origin, moment.job)) return;
    Trouble& trouble = troubles_.emplace_back(Trouble{origins_.trace(*origin, moment.job)});
    trouble.death = fmt::format("rank {}: {}", moment.event.rank, error.message);
    if (error.cause == Failure::Cause::late_to_regroup) trouble.left_out = moment.event.rank;
  }

  /// Of the lost ranks, those that the job has not gone on without, knowing that it did.
  std::vector<int> missed(const WaitGraph& wait_graph, const JobState& job) const {
    const std::vector<int> survivors = wait_graph.all_in(State::returned);
    std::vector<int> lost = is_restarted_ || survivors.empty()
                                ? wait_graph.all_in(State::lost)
                                : lost_in_world_of(survivors.front(), wait_graph, job);
    if (std::ssize(lost) == job.size() && !is_restarted_) return lost;
    std::erase_if(lost, [&](int rank) {
      if (is_restarted_) return job.faults()[wait_graph.lost_to.at(rank)].type().can_heal;
      const auto loss = losses_.find(rank);
      return loss == losses_.end() || loss->second < last_notice_;
    });
    return lost;
  }

  void conclude_from_losses(const JobState& job, std::vector<Verdict>& verdicts) const {
    WaitGraph wait_graph = WaitGraph::of(job, {});
    const std::vector<int> lost = missed(wait_graph, job);
    if (lost.empty()) return;
    const bool is_unnoticed = !is_restarted_ && std::ssize(lost) < job.size();
    const std::string_view effect = is_unnoticed    ? ", unnoticed, and never finished"
                                    : is_restarted_ ? ""
                                                    : ", and no rank is left";
    Finding finding = rank_lost(lost, effect, wait_graph, job);
    if (is_unnoticed)
      finding.help = job.words(
          {"end with a barrier, so that the others can regroup; or allow restarts", resume_advice});
    std::erase_if(wait_graph.sites,
                  [&](const FindingSite& site) { return !is_among(site.rank, lost); });
    finding.sites = std::move(wait_graph.sites);
    RANKSIM_ASSERT(!losses_.empty());
    const auto last_loss =
        std::ranges::max_element(losses_, {}, [](auto each) { return each.second; });
    verdicts.push_back({std::move(finding), Verdict::Role::independent, last_loss->second});
  }

  Finding explain(const Trouble& trouble, const JobState& job) const {
    const auto& [scenes, death, left_out] = trouble;
    const Scene& first = scenes.back();
    Finding finding = diagnose(first.origin, first.wait_graph, job);
    if (left_out && finding.faults.empty() && finding.kind != "late_rank")
      finding = late_to_regroup(*left_out, job);
    if (finding.message.empty()) {
      finding.message = death.value_or("a call failed");
    } else if (death) {
      finding.message += "\nthe first uncaught error was on " + *death;
    } else if (scenes.size() > 1) {
      const Finding last = diagnose(scenes[0].origin, scenes[0].wait_graph, job);
      finding.message +=
          fmt::format("\nthe error was caught, but then {}", first_line(last.message));
    }
    if (first.origin.source == Origin::Source::store && first.origin.is_vain_wait()) {
      const std::string barrier = job.keys().describe_barrier(first.origin.rank);
      if (!barrier.empty()) finding.message += "\n" + barrier;
    }
    if (left_out)
      finding.help =
          "catch regroup's BackendError on the rank that is left out, or give regroup longer";
    add_sites(first, job, finding);
    finding.waits = first.wait_graph.waiting_ranks();
    return finding;
  }

  void add_sites(const Scene& scene, const JobState& job, Finding& finding) const {
    std::vector<int> victims;
    for (FindingSite site : scene.wait_graph.sites) {
      if (scene.origin.source == Origin::Source::abort && site.rank == scene.origin.rank &&
          finding.faults.empty() && finding.kind == "exception")
        continue;
      const State state = scene.wait_graph.state(site.rank);
      const RankRecord& record = job.rank(site.rank);
      const FindingSite* const failed_call = origins_.first_failed_call(site.rank);
      // A closed connection fails a call at once, when other ranks may still be on their way. Where
      // those ended up says more than where they were.
      if (!scene.origin.is_vain_wait() && state != State::lost) {
        if (failed_call != nullptr) {
          site = *failed_call;
        } else if (record.uncaught) {
          site = job.site(site.rank, record.uncaught->site,
                          fmt::format("failed: {}", first_line(record.uncaught->message)));
        } else if (record.has_ended) {
          continue;
        }
      }
      const bool has_recovered = record.has_returned() && record.world != world_id;
      if (has_recovered) site.note += ", but regrouped and finished";
      const bool has_suffered =
          !has_recovered && (state == State::blocked || failed_call != nullptr || record.uncaught);
      if (has_suffered && state != State::lost) victims.push_back(site.rank);
      finding.sites.push_back(std::move(site));
    }
    finding.victims = without(victims, finding.culprits);
  }

  ErrorOrigins origins_;
  std::vector<Trouble> troubles_;
  /// When a fault last stopped each rank, and when any rank last learnt of trouble.
  std::map<int, std::uint64_t> losses_;
  std::uint64_t last_notice_ = 0;
  bool is_restarted_ = false;
  bool has_met_a_limit_ = false;
};

}  // namespace

std::unique_ptr<Check> make_stall_check(const Options&) { return std::make_unique<StallCheck>(); }

}  // namespace ranksim::harness
