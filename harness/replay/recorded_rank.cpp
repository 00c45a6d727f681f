#include "harness/replay/recorded_rank.hpp"

#include <algorithm>

#include "core/group/dispatcher.hpp"
#include "core/group/work_state.hpp"
#include "core/tensor/tensor_state.hpp"
#include "harness/replay/paced_communicator.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

pooled::Vector<Buffer> buffers_of(const std::vector<std::int64_t>& counts) {
  pooled::Vector<Buffer> buffers;
  buffers.reserve(counts.size());
  for (const std::int64_t count : counts) buffers.push_back({nullptr, count});
  return buffers;
}

/// They only carry labels: the buffers have the sizes.
pooled::Vector<Tensor> tensors_of(const std::vector<std::string>& labels, bool needs_one) {
  pooled::Vector<Tensor> tensors(std::max<std::size_t>(labels.size(), needs_one ? 1 : 0));
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    tensors[index] = allocate_tensor(meta_device(), {}, DType::uint8, {});
    if (index < labels.size()) Access::state(tensors[index])->label = labels[index];
  }
  return tensors;
}

Call call_of(const step::Call& call) {
  return {.kind = call.kind,
          .site = call.site,
          .dtype = call.dtype,
          .meta = call.meta,
          .op = call.op,
          .peer = call.peer,
          .parts = call.parts,
          .inputs = buffers_of(call.inputs),
          .outputs = buffers_of(call.outputs),
          .read = tensors_of(call.read_labels, call.kind == CallKind::send),
          .written = tensors_of(call.written_labels, call.kind == CallKind::recv),
          .color = call.color,
          .key = call.key,
          .members = call.members};
}

class RecordedRank {
 public:
  RecordedRank(RankContext& context, const Script::Attempt& attempt, int& stuck)
      : context_(&context), attempt_(&attempt), stuck_(&stuck) {
    const Ref<GroupState>& world = groups_[0] = Access::state(context.world());
    world->communicator =
        std::make_unique<PacedCommunicator>(context.platform(), std::move(world->communicator));
  }

  void play() {
    for (const Step* const each :
         attempt_->steps_by_rank[static_cast<std::size_t>(context_->rank())]) {
      sleep_until(each->time);
      if (each->as<RankEnded>() != nullptr) return;
      std::visit([this](const auto& action) { this->take(action); }, each->action);
    }
    sleep_until(never);
  }

 private:
  struct OpenCall {
    WorkState::Part& part() const { return work->parts.front(); }

    Ref<WorkState> work;
    const step::Issue* real;
  };
  using OpenCalls = std::map<CallNumber, OpenCall>;

  void sleep_until(Duration time) const {
    context_->park_until(time, [] { return false; });
  }

  PacedCommunicator& communicator_of(GroupId group) const {
    return static_cast<PacedCommunicator&>(*groups_.at(group)->communicator);
  }

  /// The real program had no handler for an error that it never met, so that one ends the rank.
  void collect(OpenCalls::iterator entry) {
    const OpenCall call = std::move(entry->second);
    calls_.erase(entry);
    const Site site = call.real->calls.front().site;
    if (call.real->error) {
      context_->dispatcher().poll(*call.work, site);
    } else {
      context_->dispatcher().wait(*call.work, site);
    }
  }

  void take(const step::Issue& issue) {
    while (!calls_.empty() && calls_.begin()->second.part().finished) collect(calls_.begin());
    Dispatcher& dispatcher = context_->dispatcher();
    communicator_of(issue.group).prepare(issue);
    const Work work = dispatcher.batch(
        [&] {
          for (const step::Call& call : issue.calls) {
            dispatcher.set_block(call.made_by, call.block_terms);
            static_cast<void>(dispatcher.issue(groups_.at(issue.group), call_of(call), {}));
          }
        },
        {issue.timeout, issue.calls.front().site});
    calls_[issue.number] = {Access::state(work), &issue};
  }

  void take(const step::Wait& wait) {
    const bool is_for_a_call =
        wait.reason == WaitBegan::Reason::call || wait.reason == WaitBegan::Reason::poll;
    const auto call = is_for_a_call ? calls_.find(wait.number) : calls_.end();
    const WorkState::Part* const part = call == calls_.end() ? nullptr : &call->second.part();
    context_->emit(WaitBegan{wait.reason, wait.site, wait.deadline,
                             part == nullptr ? 0 : part->number, wait.what, wait.peer,
                             wait.unwinding});
    sleep_until(wait.until.value_or(never));
    if (part == nullptr || wait.reason == WaitBegan::Reason::poll) {
      context_->emit(WaitEnded{wait.failed});
      return;
    }
    ++*stuck_;
    context_->park_until(never, [&] { return part->finished; });
    --*stuck_;
    context_->emit(WaitEnded{part->operation.failure.has_value()});
    collect(call);
  }

  void take(const FailureRaised& raise) const {
    if (communicator_of(raise.group).has_failed_a_call())
      context_->dispatcher().note_known_failure();
    context_->emit(raise);
  }

  void take(const step::Join& join) {
    const GroupLayout& layout = attempt_->groups.at(join.group).at(context_->rank());
    groups_[join.group] = Access::state(context_->world())->make_child(layout);
  }

  // A call keeps its group alive.
  void take(const GroupLeft& leave) {
    for (auto call = calls_.begin(); call != calls_.end();) {
      const auto current = call++;
      if (current->second.part().finished) collect(current);
    }
    groups_.erase(leave.group);
  }

  void take(const step::CleanUp& clean_up) const {
    const Failure handled{.message = clean_up.handling};
    context_->emit(CleaningUp{handled.message.empty() ? nullptr : &handled});
  }

  void take(const step::Replica& it) const {
    context_->emit(
        ReplicaOffered{it.group, it.label, {it.dtype, it.shape, it.bytes}, it.site, it.holders});
  }
  void take(const step::Samples& it) const {
    context_->emit(SamplesServed{&it.partition, it.share, it.sampler, it.made_at, it.site});
  }
  template <class Kind>
  void take(const step::Remark<Kind>& it) const {
    context_->emit(Kind{it.message, it.site});
  }
  void take(const step::Label& it) const { context_->emit(GroupLabelled{it.group, it.label}); }
  void take(const GroupAborted& it) const { groups_.at(it.group)->abort(it.site); }
  void take(const step::EnterScope& it) const { context_->emit(ScopeEntered{it.name}); }
  void take(const Regrouped& it) const { context_->emit(it); }
  void take(const ScopeLeft& it) const { context_->emit(it); }
  void take(const RemainderAsked& it) const { context_->emit(it); }
  void take(const SamplerGone& it) const { context_->emit(it); }
  void take(const step::Throw& it) const { context_->note_uncaught(it.error); }
  /// The others are not a rank's to take.
  static void take(const auto&) {}

  RankContext* context_;
  const Script::Attempt* attempt_;
  int* stuck_;
  std::map<GroupId, Ref<GroupState>> groups_;
  OpenCalls calls_;
};

}  // namespace

void act(RankContext& context, const Script::Attempt& attempt, int& stuck) {
  RecordedRank actor(context, attempt, stuck);
  const FreeIfStopped guard(actor);
  actor.play();
}

}  // namespace ranksim::harness
