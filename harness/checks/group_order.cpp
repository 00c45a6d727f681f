#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/model/remark.hpp"
#include "core/support/assert.hpp"
#include "core/support/text.hpp"
#include "harness/checks/serial_run.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Meeting = SerialRun::Meeting;

/// The parts in `first` of the ranks that issued it before `second`.
std::vector<const SerialRun::Part*> issued_before(const Meeting& first, const Meeting& second) {
  std::map<int, std::int64_t> batches;
  for (const auto& part : second.parts) batches[part->rank] = part->batch;
  std::vector<const SerialRun::Part*> parts;
  for (const auto& part : first.parts) {
    const auto later = batches.find(part->rank);
    if (later != batches.end() && part->batch < later->second) parts.push_back(&*part);
  }
  return parts;
}

/// `group_order`: no one order of the calls on several groups fits all ranks. That passes while
/// their kernels happen to run side by side, but hangs NCCL as soon as anything keeps them apart.
///
/// While each rank waits in each call until all parties have issued it, the run is itself a serial
/// one, and has no cycle. So the check sleeps until some rank could get ahead.
class GroupOrderCheck final : public Check {
 public:
  EventKinds interests() const override {
    return event_kinds<CallIssued, CallFinished, GroupAborted, GroupLeft, StreamMade>();
  }

  bool minds_successes() const override { return false; }
  bool minds_routine() const override { return is_awake_; }

  void observe(const Moment& moment) override {
    const Event& event = moment.event;
    if (verdict_) return;
    if (!is_awake_ && may_get_ahead(event)) wake(moment);
    if (const auto* finished = event.as<CallFinished>()) {
      if (finished->failure != nullptr) pass_over(finished->group, moment.job);
    } else if (const auto* aborted = event.as<GroupAborted>()) {
      pass_over(aborted->group, moment.job);
    } else if (const auto* left = event.as<GroupLeft>()) {
      if (calls_.has_calls_on(left->group) && !names_.contains(left->group))
        names_[left->group] = moment.job.naming_of(left->group);
    } else if (const auto* issued = moment.live_call(); issued != nullptr && is_awake_) {
      if (passed_over_.contains(issued->group)) return;
      const Call& call = *issued->call;
      const CallKey& key = moment.pairing->key;
      if (!key.is_transfer() || key.from != key.to)
        calls_.issue(key, call.kind, moment.pairing->parties,
                     {event.rank, call.batch, call.site, moment.order});
      // Behind a cycle, calls pile up for the rest of the run.
      if (calls_.backlog() <
          backlog_for_a_look_ + (4 * static_cast<std::size_t>(moment.job.size())))
        return;
      RANKSIM_ASSERT(calls_.backlog() > backlog_for_a_look_);
      backlog_for_a_look_ = 2 * calls_.backlog();
      look_for_a_cycle(moment.job);
    }
  }

  void hear(const Remark& remark, std::uint64_t, const JobState&) override {
    if (const auto* used = remark.as<HostGroupUsed>()) passed_over_.insert(used->group);
  }

  void forget(GroupId group) override {
    if (!calls_.has_calls_on(group)) names_.erase(group);
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (!verdict_) look_for_a_cycle(job);
    if (verdict_) verdicts.push_back(*std::move(verdict_));
  }

 private:
  static bool may_get_ahead(const Event& event) {
    if (const auto* issued = event.as<CallIssued>()) return !issued->call->is_blocking;
    if (const auto* finished = event.as<CallFinished>()) return finished->failure == nullptr;
    // A kernel's error can end a wait.
    return event.as<StreamMade>() != nullptr;
  }

  /// Takes up the calls that wait for a party, of which no rank has two.
  void wake(const Moment& moment) {
    is_awake_ = moment.changes_interests = true;
    calls_ = SerialRun(moment.job.size());
    for (const Pairing* const pairing : moment.pairings.open()) {
      if (passed_over_.contains(pairing->key.group)) continue;
      if (pairing->is_complete() && pairing != moment.pairing) continue;
      for (const Issuer& issuer : pairing->issuers) {
        if (issuer.order < moment.order)
          calls_.issue(pairing->key, pairing->kind, pairing->parties,
                       {issuer.rank, 0, issuer.site, issuer.order});
      }
    }
  }

  void pass_over(GroupId group, const JobState& job) {
    if (!passed_over_.insert(group).second) return;
    if (!std::exchange(has_had_a_failure_, true)) look_for_a_cycle(job);
    calls_.drop(group);
  }

  std::string name_for(const Meeting& meeting, const JobState& job) const {
    const CallKey& key = meeting.key;
    const auto kept = names_.find(key.group);
    const Naming naming = kept == names_.end() ? job.naming_of(key.group) : kept->second;
    if (!key.is_transfer()) return naming.collective(name_of(meeting.kind), key.position);
    return fmt::format("the send from rank {} to rank {} on {}", key.from, key.to, naming.group);
  }

  void look_for_a_cycle(const JobState& job) {
    std::vector<const Meeting*> cycle = calls_.find_cycle();
    const auto is_elsewhere = [&](const Meeting* each) {
      return each->key.group != cycle.front()->key.group;
    };
    // On one group they do wait for each other, which is a deadlock.
    if (std::ranges::none_of(cycle, is_elsewhere)) return;
    std::ranges::reverse(cycle);
    verdict_ = describe(cycle, job);
    calls_ = SerialRun(0);
  }

  /// Some ranks have issued each of the cycle before the next.
  Verdict describe(const std::vector<const Meeting*>& cycle, const JobState& job) const {
    RANKSIM_ASSERT(cycle.size() >= 2);
    constexpr std::size_t shown_max = 4;
    Verdict verdict{.finding = {.kind = "group_order"}};
    Finding& finding = verdict.finding;
    Sides steps;
    for (std::size_t index = 0; index < cycle.size(); ++index) {
      const Meeting& next = *cycle[(index + 1) % cycle.size()];
      const std::string rival = name_for(next, job);
      auto& [ranks, words] = steps.emplace_back();
      words = fmt::format("{} before {}", name_for(*cycle[index], job), rival);
      for (const SerialRun::Part* const part : issued_before(*cycle[index], next)) {
        ranks.push_back(part->rank);
        finding.sites.push_back(Issuer{part->rank, part->site}.at("issued it before " + rival));
        verdict.order = std::max(verdict.order, part->order);
      }
      std::ranges::sort(ranks);
    }
    std::ranges::rotate(steps, std::ranges::min_element(steps));

    finding.culprits = smallest_sides(steps);
    if (steps.size() == 2) {
      finding.message = fmt::format("{} issued {}, and {} after it", format_ranks(steps[0].ranks),
                                    steps[0].words, format_ranks(steps[1].ranks));
      return verdict;
    }
    finding.message =
        fmt::format("the orders in which ranks issued {} calls form a cycle", steps.size());
    for (const auto& [ranks, words] : std::span(steps).first(std::min(steps.size(), shown_max)))
      finding.message += fmt::format("\n{} issued {}", format_ranks(ranks), words);
    if (steps.size() > shown_max) finding.message += "\nand so on";
    return verdict;
  }

  bool is_awake_ = false;
  SerialRun calls_{0};
  std::size_t backlog_for_a_look_ = 1024;
  /// Gloo's, and those that have failed.
  std::set<GroupId> passed_over_;
  bool has_had_a_failure_ = false;
  /// Of groups that the job's state may have forgotten.
  std::map<GroupId, Naming> names_;
  std::optional<Verdict> verdict_;
};

}  // namespace

std::unique_ptr<Check> make_group_order_check(const Options&) {
  return std::make_unique<GroupOrderCheck>();
}

}  // namespace ranksim::harness
