#include "harness/checks/numerics/clean_replay.hpp"

#include <algorithm>
#include <deque>

#include "core/algorithms/schedule.hpp"
#include "core/context/rank_context.hpp"
#include "core/numerics/magnitude.hpp"
#include "core/platform/communicator.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

class Replay {
 public:
  explicit Replay(const Options& options) { emulated_job_.options = &options; }

  void add(const Call& call, GroupLayout layout) {
    const int rank = layout.rank;
    Party& party = parties_[rank];
    party.layout = std::move(layout);
    party.operation.calls = {call};
    party.steps.emplace(schedule(party.operation, party.layout, emulated_job_, nullptr));
    runnable_.push_back(rank);
  }

  void run() {
    while (!runnable_.empty()) {
      const auto party = parties_.find(runnable_.back());
      runnable_.pop_back();
      if (party != parties_.end()) advance(party->second);
    }
  }

 private:
  struct Party {
    GroupLayout layout;
    Operation operation;
    std::optional<Steps> steps;
    std::deque<Step> receives;
    bool is_awaiting = false;
  };

  void advance(Party& party) {
    const int rank = party.layout.rank;
    while (party.steps) {
      for (; party.is_awaiting && !party.receives.empty(); party.receives.pop_front()) {
        if (!deliver(party.receives.front(), rank)) return;
      }
      const Step* const step = party.steps->next();
      party.is_awaiting = step != nullptr && step->kind == Step::Kind::await;
      if (step == nullptr) {
        party.steps.reset();
      } else if (step->kind == Step::Kind::receive) {
        party.receives.push_back(*step);
      } else if (step->kind == Step::Kind::send) {
        in_transit_[{rank, step->peer, step->lane}].emplace_back(step->data,
                                                                 step->data + step->bytes);
        runnable_.push_back(step->peer);
      }
    }
  }

  /// A transfer of another size, from a call that does not match, is never delivered.
  bool deliver(const Step& receive, int rank) {
    std::deque<std::vector<std::byte>>& queue = in_transit_[{receive.peer, rank, receive.lane}];
    if (queue.empty() || std::ssize(queue.front()) != receive.bytes) return false;
    receive.intake.take(receive.data, queue.front());
    queue.pop_front();
    return true;
  }

  Job emulated_job_{};
  std::map<int, Party> parties_;
  std::map<std::tuple<int, int, Lane>, std::deque<std::vector<std::byte>>> in_transit_;
  std::vector<int> runnable_;
};

}  // namespace

CallCopy::CallCopy(const Call& original) : call_(original) {
  const std::int64_t width = size_of(call_.dtype);
  memory_.resize(
      static_cast<std::size_t>((total_count(call_.inputs) + total_count(call_.outputs)) * width));
  std::byte* next = memory_.data();
  for (auto* const side : {&call_.inputs, &call_.outputs}) {
    const bool has_data = call_.sources().data() == side->data();
    for (Buffer& buffer : *side) {
      if (has_data) std::copy_n(buffer.data, buffer.count * width, next);
      buffer.data = next;
      next += buffer.count * width;
    }
  }
  // Only whether there are any still matters, and the copy must keep no tensor alive.
  std::ranges::fill(call_.read, Tensor());
  std::ranges::fill(call_.written, Tensor());
}

void replay_cleanly(std::map<int, CallCopy>& copies_by_group_rank, GroupId group,
                    const JobState& job) {
  const Members& members = job.members(group);
  const std::vector<TreeLinks> tree =
      plan_tree(members.expand(), job.options().cluster.ranks_per_host);
  Replay replay(job.options());
  for (const auto& [rank, copy] : copies_by_group_rank)
    replay.add(copy.call(), {group, rank, members, tree[static_cast<std::size_t>(rank)]});
  replay.run();
}

}  // namespace ranksim::harness
