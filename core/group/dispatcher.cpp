#include "core/group/dispatcher.hpp"

#include <algorithm>

#include "core/group/work_state.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/support/assert.hpp"
#include "core/support/reject.hpp"

namespace ranksim {
namespace detail {
namespace {

bool has_failed(const WorkState& work) {
  return std::ranges::any_of(
      work.parts, [](const WorkState::Part& part) { return part.operation.failure.has_value(); });
}

using namespace std::chrono_literals;

// A poll sleeps for a share of the time that the call has taken so far. It sees the end soon
// enough, yet a loop that polls into a ten-minute timeout takes few turns.
constexpr Duration poll_interval_min = 1us;

constexpr int poll_interval_divisor = 16;

void require_issued(const WorkState& work, std::string_view name, Site site) {
  if (work.stage == WorkState::Stage::issued) return;
  reject(site, "{}: expected a call that was issued, but its batch {}", name,
         work.stage == WorkState::Stage::collecting ? "has not ended yet"
                                                    : "threw, and was discarded");
}

WorkState::Part& part_for(WorkState& work, const Ref<GroupState>& group) {
  for (WorkState::Part& part : work.parts) {
    if (part.group.get() == group.get()) return part;
  }
  WorkState::Part& part = work.parts.emplace_back();
  part.work = &work;
  part.group = group;
  return part;
}

/// A call that only the rank with the exception makes is a common way to fall out of step.
void report_clean_up(const RankContext& context) {
  if (std::uncaught_exceptions() > 0) {
    context.emit(CleaningUp{nullptr});
  } else if (std::current_exception()) {
    const Failure handled = Failure::current();
    if (handled.kind == ErrorKind::foreign) context.emit(CleaningUp{&handled});
  }
}

[[noreturn]] void raise_failure(const Operation& operation, const Failure& failure) {
  const Call& first = operation.calls.front();
  const std::string_view name = operation.calls.size() == 1 ? name_of(first.kind) : "batch";
  Failure{failure.kind, fmt::format("{}: {}", name, failure.message), first.site}.raise();
}

}  // namespace

WorkState::~WorkState() {
  if (stage != Stage::issued) return;
  for (const Part& part : parts) {
    if (!part.awaited) context->emit(CallDropped{part.number});
  }
}

void WorkState::Part::on_start() const {
  RANKSIM_ASSERT(!finished && number > 0);
  work->context->emit(CallStarted{group->layout.id, number});
}

void WorkState::Part::before_data(const Call& call) {
  RANKSIM_ASSERT(!finished && call.has_data());
  const RankContext& context = *work->context;
  if (FaultHooks* const faults = context.job().faults) faults->before_data(context.rank(), call);
  context.emit(DataTaken{group->layout.id, &call});
}

void WorkState::Part::after_data(const Call& call) {
  RANKSIM_ASSERT(!finished && call.has_data());
  work->context->emit(DataDelivered{group->layout.id, &call});
}

void WorkState::Part::on_finish() {
  RANKSIM_ASSERT(!finished);
  RANKSIM_ASSERT(work->stage == Stage::issued && work->unfinished_parts > 0);
  finished = true;
  RankContext& context = *work->context;
  // A fault could not stop the program here, if that is finishing the call itself, as by an abort.
  if (context.job().faults != nullptr && RankContext::current() == nullptr)
    context.job().faults->in_call(context.rank(), operation.calls.front().ordinal);
  context.emit(
      CallFinished{group->layout.id, number, operation.failure ? &*operation.failure : nullptr});
  if (--work->unfinished_parts == 0) context.dispatcher().retire(*work);
  context.wake();
}

bool Dispatcher::in_batch() const { return batch_.get() != nullptr; }

Work Dispatcher::issue(const Ref<GroupState>& group, Call&& call, const CallOptions& options) {
  const Duration timeout =
      RankContext::timeout_of(name_of(call.kind), options, context_->options().timeout);
  const Ref<WorkState> work = in_batch() ? batch_ : make_resource<WorkState>(*context_);
  WorkState::Part& part = part_for(*work, group);
  call.serial = ++calls_made_;
  call.batch = in_batch() ? batch_start_ : call.serial;
  call.made_by = block_;
  call.block_terms = block_terms_;
  RANKSIM_ASSERT(part.number == 0 && call.batch <= call.serial);
  part.operation.calls.push_back(std::move(call));
  if (options.timeout) part.limit_timeout(timeout);
  if (!in_batch()) launch(work);
  return Access::wrap<Work>(work);
}

Work Dispatcher::batch(const std::function<void()>& calls, const CallOptions& options) {
  const Duration timeout = RankContext::timeout_of("batch", options, context_->options().timeout);
  if (!calls) reject(options.site, "batch: expected a function that makes the calls, got none");
  const bool is_outermost = !in_batch();
  if (is_outermost) {
    batch_ = make_resource<WorkState>(*context_);
    batch_start_ = calls_made_ + 1;
  }
  const Ref<WorkState> work = batch_;
  try {
    calls();
    if (is_outermost) check_batch(*work, options.site);
  } catch (...) {
    // As in NCCL, an inner batch that throws takes the whole with it.
    work->stage = WorkState::Stage::discarded;
    if (is_outermost) {
      work->parts.clear();
      batch_ = {};
    }
    throw;
  }
  if (options.timeout) {
    for (WorkState::Part& part : work->parts) part.limit_timeout(timeout);
  }
  if (is_outermost) {
    batch_ = {};
    launch(work);
  }
  return Access::wrap<Work>(work);
}

CallOrdinal Dispatcher::count_call(Site site) {
  if (!counts_calls_) return 0;
  const CallOrdinal ordinal = ++calls_counted_;
  FaultHooks* const faults = context_->job().faults;
  if (faults != nullptr && faults->before_call(context_->rank(), ordinal))
    context_->pause_for({}, site);
  return ordinal;
}

void Dispatcher::launch(const Ref<WorkState>& work) {
  RANKSIM_ASSERT(work->stage != WorkState::Stage::issued && !in_batch());
  const Exclusive exclusive(context_->platform());
  retired_.clear();
  const CallOrdinal ordinal =
      work->parts.empty() ? 0 : count_call(work->parts.front().operation.calls.front().site);
  work->stage = WorkState::Stage::issued;
  work->issue_time = context_->platform().now();
  work->unfinished_parts = static_cast<int>(work->parts.size());
  if (work->parts.empty()) return;
  report_clean_up(*context_);
  work->position = in_flight_.insert(in_flight_.end(), work);

  for (WorkState::Part& part : work->parts) {
    GroupState& group = *part.group;
    Operation& operation = part.operation;
    RANKSIM_ASSERT(!operation.calls.empty() && group.communicator != nullptr);
    part.number = ++calls_issued_;
    operation.timeout = part.timeout.value_or(context_->options().timeout);
    const auto collectives = std::ranges::count_if(
        operation.calls, [](const Call& call) { return !is_point_to_point(call.kind); });
    for (Call& call : operation.calls) {
      call.ordinal = ordinal;
      if (!is_point_to_point(call.kind)) call.fused = static_cast<int>(collectives);
      group.number(call);
      context_->emit(CallIssued{group.layout.id, part.number, &call, operation.timeout});
    }
    operation.deadline = context_->deadline_in(operation.timeout);
    operation.on_start = Callback::to<&WorkState::Part::on_start>(&part);
    operation.on_finish = Callback::to<&WorkState::Part::on_finish>(&part);
    operation.data_observer = &part;
    group.communicator->start(operation);
  }
}

void Dispatcher::retire(const WorkState& work) {
  RANKSIM_ASSERT(work.unfinished_parts == 0 && work.position->get() == &work);
  if (known_failure_) {
    if (work.issue_time > *known_failure_ && !has_failed(work)) known_failure_.reset();
  } else if (unseen_failure_.get() == nullptr && has_failed(work)) {
    unseen_failure_ = *work.position;
  }
  retired_.splice(retired_.end(), in_flight_, work.position);
}

void Dispatcher::block_until_finished(WorkState& work, Site site) {
  for (const WorkState::Part& part : work.parts) {
    if (part.finished) continue;
    WaitScope wait(*context_, {.reason = WaitBegan::Reason::call,
                               .site = site,
                               .deadline = part.operation.deadline,
                               .call = part.number});
    part.group->communicator->hurry(part.operation);
    context_->park_until(never, [&] { return part.finished; });
    if (part.operation.failure) wait.mark_failed();
  }
}

void Dispatcher::limit(WorkState& work, const CallOptions& options) {
  const Duration timeout = RankContext::timeout_of("wait", options, no_timeout);
  const Exclusive exclusive(context_->platform());
  const Duration deadline = context_->deadline_in(timeout);
  for (WorkState::Part& part : work.parts) {
    if (part.finished || deadline >= part.operation.deadline) continue;
    part.operation.deadline = deadline;
    part.operation.timeout = timeout;
    part.group->communicator->note_deadline(part.operation);
  }
}

void Dispatcher::note_awaited(WorkState& work) {
  RANKSIM_ASSERT(work.unfinished_parts == 0);
  for (WorkState::Part& part : work.parts) {
    if (std::exchange(part.awaited, true)) continue;
    context_->emit(CallAwaited{part.number});
    // A Work that the program keeps must not keep gigabytes with it.
    for (Call& call : part.operation.calls) {
      call.read.clear();
      call.written.clear();
    }
  }
  retired_.clear();
}

void Dispatcher::wait(WorkState& work, Site site) {
  require_issued(work, "wait", site);
  context_->pace(site);
  const Exclusive exclusive(context_->platform());
  block_until_finished(work, site);
  note_awaited(work);
  for (const WorkState::Part& part : work.parts) {
    if (!part.operation.failure) continue;
    note_known_failure();
    context_->emit(FailureRaised{part.group->layout.id, part.operation.calls.front().site});
    raise_failure(part.operation, *part.operation.failure);
  }
}

bool Dispatcher::poll(WorkState& work, Site site) {
  require_issued(work, "done", site);
  context_->pace(site);
  const Exclusive exclusive(context_->platform());
  const auto pending = std::ranges::find(work.parts, false, &WorkState::Part::finished);
  if (pending != work.parts.end()) {
    const Duration age = context_->platform().now() - work.issue_time;
    const Duration longest = context_->platform().pacing().poll_max;
    const Duration deadline =
        context_->deadline_in(std::clamp(age / poll_interval_divisor, poll_interval_min, longest));
    const WaitScope wait(*context_, {.reason = WaitBegan::Reason::poll,
                                     .site = site,
                                     .deadline = deadline,
                                     .call = pending->number});
    context_->park_until(deadline, [&] { return work.unfinished_parts == 0; });
  }
  if (work.unfinished_parts > 0) return false;
  note_awaited(work);
  has_overlooked_it_ |= unseen_failure_.get() != nullptr && has_failed(work);
  return true;
}

void Dispatcher::synchronize(Site site) {
  const Exclusive exclusive(context_->platform());
  while (!in_flight_.empty()) {
    const Ref<WorkState> oldest = in_flight_.front();
    block_until_finished(*oldest, site);
  }
  has_overlooked_it_ |= unseen_failure_.get() != nullptr;
  context_->emit(Synchronized{});
}

void Dispatcher::note_known_failure() {
  known_failure_ = context_->platform().now();
  has_overlooked_it_ = false;
  unseen_failure_ = {};
}

void Dispatcher::raise_overlooked_failure() {
  if (!has_overlooked_it_) return;
  RANKSIM_ASSERT(unseen_failure_.get() != nullptr);
  const Ref<WorkState> work = unseen_failure_;
  wait(*work, work->parts.front().operation.calls.front().site);
}

void Dispatcher::clear() {
  batch_ = {};
  in_flight_.clear();
  retired_.clear();
  unseen_failure_ = {};
}

}  // namespace detail

void Work::wait(Site site) const {
  detail::WorkState& work = usable(state_, "wait", site);
  work.context->dispatcher().wait(work, site);
}

bool Work::done(Site site) const {
  detail::WorkState& work = usable(state_, "done", site);
  return work.context->dispatcher().poll(work, site);
}

}  // namespace ranksim
