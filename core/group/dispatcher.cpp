#include "core/group/dispatcher.hpp"

#include <algorithm>
#include <vector>

#include "core/group/lone_call.hpp"
#include "core/group/work_state.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/streams/stream_state.hpp"
#include "core/support/assert.hpp"
#include "core/support/reject.hpp"

namespace ranksim {
namespace detail {
namespace {

bool has_failed(const WorkState& work) {
  return std::ranges::any_of(
      work.parts, [](const WorkState::Part& part) { return part.operation.failure.has_value(); });
}

bool has_yet_to_spoil(const WorkState::Part& part) {
  return part.operation.failure && !part.has_spoilt_outputs;
}

void require_issued(const WorkState& work, std::string_view name, Site site) {
  work.context->require_no_kernel(site);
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

/// A call that only the rank with the exception makes is a common way to fall out of step. True if
/// the exception is unwinding the rank.
bool report_clean_up(const RankContext& context) {
  if (std::uncaught_exceptions() > 0) {
    context.emit(CleaningUp{nullptr});
    return true;
  }
  if (std::current_exception()) {
    const Failure handled = Failure::current();
    if (handled.kind == ErrorKind::foreign) context.emit(CleaningUp{&handled});
  }
  return false;
}

}  // namespace

Dispatcher::Dispatcher(RankContext& context) : context_(&context) {}
Dispatcher::~Dispatcher() = default;

bool Dispatcher::in_batch() const { return batch_.get() != nullptr; }

void Dispatcher::place_next(std::unique_ptr<CallPlacement> placement) {
  next_placement_ = std::move(placement);
}

Duration Dispatcher::take_options(WorkState& work, std::string_view name,
                                  const CallOptions& options) {
  const Duration fallback = context_->options().timeout;
  if (context_->streams() == nullptr && !options.stream)
    return RankContext::timeout_of(name, options, fallback);
  context_->require_no_kernel(options.site);
  const Duration timeout = RankContext::timeout_of(name, {options.timeout, options.site}, fallback);
  if (next_placement_) work.placement = std::move(next_placement_);
  if (!options.stream) return timeout;
  auto* const stream = static_cast<StreamState*>(Access::state(options.stream).get());
  if (stream == nullptr)
    reject(options.site, "{}: expected a stream, but the one in its options has been destroyed",
           name);
  const StreamId id = usable(Ref<StreamState>(*stream), name, options.site).id;
  if (!work.placement) work.placement = std::make_unique<CallPlacement>();
  std::vector<StreamId>& streams = work.placement->streams;
  if (std::ranges::count(streams, id) > 0) return timeout;
  streams.push_back(id);
  if (stream->on_device) work.placement->on_device.emplace_back(*stream);
  return timeout;
}

void Dispatcher::stamp(Call& call) {
  call.serial = ++calls_made_;
  call.batch = in_batch() ? batch_start_ : call.serial;
  call.made_by = block_;
  if (!block_terms_.empty()) call.block_terms = block_terms_;
  RANKSIM_ASSERT(call.batch <= call.serial);
}

LoneCall* Dispatcher::lone_call(const CallOptions& options) {
  if (in_batch() || options.stream || context_->streams() != nullptr) return nullptr;
  const Exclusive exclusive(context_->platform());
  if (!in_flight_.empty()) return nullptr;
  if (!lone_) [[unlikely]]
    lone_ = std::make_unique<LoneCall>(*context_);
  return lone_->is_in_use() ? nullptr : lone_.get();
}

bool Dispatcher::launch_alone(LoneCall& lone, const Ref<GroupState>& group,
                              const CallOptions& options) {
  Call& call = lone.call();
  const Duration timeout =
      RankContext::timeout_of(name_of(call.kind), options, context_->options().timeout);
  stamp(call);
  group->plan({&call, 1});
  if (!retired_.empty()) retired_.clear();
  call.ordinal = count_call(call.site);
  lone_issue_time_ = context_->platform().now();
  const bool is_unwinding = report_clean_up(*context_);
  return lone.begin(group, ++calls_issued_, timeout, is_unwinding);
}

void Dispatcher::note_end_of(const Operation& lone, GroupId group) {
  if (lone.failure) raise(lone, group, {});
  note_success(lone_issue_time_);
}

Work Dispatcher::issue(const Ref<GroupState>& group, Call&& call, const CallOptions& options) {
  const Ref<WorkState> work = in_batch() ? batch_ : make_resource<WorkState>(*context_);
  const Duration timeout = take_options(*work, name_of(call.kind), options);
  WorkState::Part& part = part_for(*work, group);
  stamp(call);
  RANKSIM_ASSERT(part.number == 0);
  part.operation.calls.push_back(std::move(call));
  if (options.timeout) part.limit_timeout(timeout);
  if (!in_batch()) {
    group->plan(part.operation.calls);
    launch(work);
  }
  return Access::wrap<Work>(work);
}

Work Dispatcher::batch(const std::function<void()>& calls, const CallOptions& options) {
  if (!calls) reject(options.site, "batch: expected a function that makes the calls, got none");
  const bool is_outermost = !in_batch();
  const Ref<WorkState> work = is_outermost ? make_resource<WorkState>(*context_) : batch_;
  const Duration timeout = take_options(*work, "batch", options);
  if (is_outermost) {
    batch_ = work;
    batch_start_ = calls_made_ + 1;
  }
  try {
    calls();
    if (is_outermost) {
      check_batch(*work, options.site);
      for (WorkState::Part& part : work->parts) part.group->plan(part.operation.calls);
    }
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

void Dispatcher::launch(const Ref<WorkState>& handle) {
  WorkState& work = *handle;
  RANKSIM_ASSERT(work.stage != WorkState::Stage::issued && !in_batch());
  const Exclusive exclusive(context_->platform());
  retired_.clear();
  const bool is_on_stream = work.placement != nullptr;
  if (is_on_stream) {
    make_room_on_streams(work);
    order_on_device(work);
  }
  const CallOrdinal ordinal =
      work.parts.empty() ? 0 : count_call(work.parts.front().operation.calls.front().site);
  work.stage = WorkState::Stage::issued;
  work.issue_time = context_->platform().now();
  work.unfinished_parts = static_cast<int>(work.parts.size());
  if (work.parts.empty()) return;
  report_clean_up(*context_);
  work.position = in_flight_.insert(in_flight_.end(), handle);
  if (is_on_stream) in_flight_.push_back(handle);

  for (WorkState::Part& part : work.parts) {
    GroupState& group = *part.group;
    Operation& operation = part.operation;
    RANKSIM_ASSERT(!operation.calls.empty() && group.communicator != nullptr);
    part.number = ++calls_issued_;
    operation.timeout = part.timeout.value_or(context_->options().timeout);
    const auto collectives = std::ranges::count_if(
        operation.calls, [](const Call& call) { return !is_point_to_point(call.kind); });
    for (Call& call : operation.calls) {
      call.ordinal = ordinal;
      call.is_on_stream = is_on_stream;
      if (!is_point_to_point(call.kind)) call.fused = static_cast<int>(collectives);
      group.number(call);
      context_->emit(CallIssued{group.layout.id, part.number, &call, operation.timeout});
    }
    operation.deadline = context_->deadline_in(operation.timeout);
    operation.on_start = Callback::to<&WorkState::Part::on_start>(&part);
    operation.on_finish = Callback::to<&WorkState::Part::on_finish>(&part);
    operation.data_observer = &part;
    operation.is_held = is_on_stream;
    operation.is_alone = operation.calls.front().is_blocking && in_flight_.size() == 1 &&
                         context_->streams() == nullptr && !(lone_ && lone_->is_in_flight());
    group.communicator->start(operation);
  }
  if (context_->streams() != nullptr) place_on_streams(work);
}

// It copies no reference, since the program changes their counts without holding an Exclusive.
// That is why work on a stream, which two may need, is in flight twice.
void Dispatcher::retire(const WorkState& work) {
  RANKSIM_ASSERT(work.unfinished_parts == 0 && work.position->get() == &work);
  if (work.placement) {
    WorkList& list = has_failed(work) ? failed_on_streams_ : retired_;
    list.splice(list.end(), in_flight_, std::next(work.position));
  }
  if (!has_failed(work)) {
    note_success(work.issue_time);
  } else if (!known_failure_ && unseen_failure_.get() == nullptr) {
    unseen_failure_ = std::move(*work.position);
  }
  retired_.splice(retired_.end(), in_flight_, work.position);
}

void Dispatcher::note_success(Duration issue_time) {
  if (known_failure_ && issue_time > *known_failure_) known_failure_.reset();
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
    Streams* const streams = context_->streams();
    // A call may have failed while the work before it goes on, and has yet to use its outputs.
    const bool spoils_later = part.operation.failure && streams != nullptr && work.placement &&
                              streams->has_earlier_use_of_outputs(part.place);
    if (!spoils_later) part.spoil_outputs();
    context_->emit(CallAwaited{part.number});
    part.group->last_awaited = std::max(part.group->last_awaited, part.number);
    if (streams != nullptr && streams->has_finished(part.end)) streams->catch_up(part.end);
    if (spoils_later) {
      spoiling_.emplace_back(work);
      continue;
    }
    // A Work that the program keeps must not keep gigabytes with it.
    for (Call& call : part.operation.calls) {
      call.read.clear();
      call.written.clear();
    }
  }
  while (!spoiling_.empty() && std::ranges::none_of(spoiling_.front()->parts, has_yet_to_spoil))
    spoiling_.pop_front();
  retired_.clear();
}

void Dispatcher::wait(WorkState& work, Site site) {
  require_issued(work, "wait", site);
  context_->pace(site);
  const Exclusive exclusive(context_->platform());
  block_until_finished(work, site);
  note_awaited(work);
  raise_failure_of(work);
}

void Dispatcher::raise_failure_of(WorkState& work, std::string_view name) {
  for (const WorkState::Part& part : work.parts) {
    if (!part.operation.failure) continue;
    failed_on_streams_.remove_if([&](const Ref<WorkState>& each) { return each.get() == &work; });
    raise(part.operation, part.group->layout.id, name);
  }
}

void Dispatcher::raise(const Operation& operation, GroupId group, std::string_view name) {
  note_known_failure();
  const Call& first = operation.calls.front();
  context_->emit(FailureRaised{group, first.site});
  if (name.empty()) name = operation.calls.size() == 1 ? name_of(first.kind) : "batch";
  const Failure& failure = *operation.failure;
  Failure{failure.kind, fmt::format("{}: {}", name, failure.message), first.site}.raise();
}

bool Dispatcher::poll(WorkState& work, Site site) {
  require_issued(work, "done", site);
  context_->pace(site);
  const Exclusive exclusive(context_->platform());
  const auto pending = std::ranges::find(work.parts, false, &WorkState::Part::finished);
  if (pending != work.parts.end()) {
    const Duration deadline = context_->next_poll(work.issue_time);
    const WaitScope wait(*context_, {.reason = WaitBegan::Reason::poll,
                                     .site = site,
                                     .deadline = deadline,
                                     .call = pending->number});
    context_->park_until(deadline, [&] { return work.unfinished_parts == 0; });
  }
  if (work.unfinished_parts > 0) return false;
  note_seen(work);
  return true;
}

void Dispatcher::note_seen(WorkState& work) {
  note_awaited(work);
  has_overlooked_it_ |= unseen_failure_.get() != nullptr && has_failed(work);
}

void Dispatcher::block_until_any_advances(std::span<const Work> works, Site site) {
  std::vector<const WorkState::Part*> parts;
  std::vector<CallNumber> numbers;
  const FreeIfStopped parts_guard(parts);
  const FreeIfStopped numbers_guard(numbers);
  Duration deadline = never;
  for (const Work& handle : works) {
    const WorkState* const work = Access::state(handle).get();
    if (work == nullptr) continue;
    const auto part = std::ranges::find(work->parts, false, &WorkState::Part::finished);
    RANKSIM_ASSERT(part != work->parts.end());
    parts.push_back(&*part);
    numbers.push_back(part->number);
    deadline = std::min(deadline, part->operation.deadline);
  }
  RANKSIM_ASSERT(!parts.empty());
  WaitScope wait(*context_, {.reason = WaitBegan::Reason::call,
                             .site = site,
                             .deadline = deadline,
                             .call = numbers.front(),
                             .what = numbers.size() > 1 ? "for any of several calls" : "",
                             .others = std::span(numbers).subspan(1)});
  auto first = parts.end();
  context_->park_until(never, [&] {
    first = std::ranges::find(parts, true, &WorkState::Part::finished);
    return first != parts.end();
  });
  if ((*first)->operation.failure) wait.mark_failed();
}

std::size_t Dispatcher::wait_any(std::span<const Work> works, Site site) {
  context_->pace(site);
  const Exclusive exclusive(context_->platform());
  while (true) {
    for (std::size_t index = 0; index < works.size(); ++index) {
      WorkState* const work = Access::state(works[index]).get();
      if (work == nullptr || work->unfinished_parts > 0) continue;
      note_seen(*work);
      return index;
    }
    block_until_any_advances(works, site);
  }
}

void Dispatcher::raise_failure_on_streams() {
  const Exclusive exclusive(context_->platform());
  Streams& streams = *context_->streams();
  if (streams.kernel_error) std::rethrow_exception(std::exchange(streams.kernel_error, {}));
  const auto is_seen = [&](const Ref<WorkState>& work) {
    return streams.host().covers(work->parts.front().place);
  };
  const auto first = std::ranges::find_if(failed_on_streams_, is_seen);
  if (first == failed_on_streams_.end()) return;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the list lets go of it
  const Ref<WorkState> work = *first;
  failed_on_streams_.remove_if(is_seen);
  raise_failure_of(*work);
}

void Dispatcher::synchronize(Site site) {
  const Exclusive exclusive(context_->platform());
  if (Streams* const streams = context_->streams())
    streams->synchronize(streams->record_device({}), "for all of its streams", site);
  last_synchronized_ = calls_issued_;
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

void Dispatcher::finish_program() {
  const Exclusive exclusive(context_->platform());
  if (Streams* const streams = context_->streams(); streams && !context_->has_thrown()) {
    streams->synchronize(streams->record_named_work(), "at its end, for its streams", {});
    if (streams->kernel_error) std::rethrow_exception(streams->kernel_error);
    has_overlooked_it_ |= unseen_failure_.get() != nullptr && unseen_failure_->placement;
  }
  if (!has_overlooked_it_) return;
  RANKSIM_ASSERT(unseen_failure_.get() != nullptr);
  const Ref<WorkState> work = unseen_failure_;
  wait(*work, work->parts.front().operation.calls.front().site);
}

void Dispatcher::clear() {
  batch_ = {};
  lone_.reset();
  next_placement_.reset();
  in_flight_.clear();
  retired_.clear();
  failed_on_streams_.clear();
  spoiling_.clear();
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

std::size_t wait_any(const std::vector<Work>& works, Site site) {
  const detail::WorkState* last = nullptr;
  for (const Work& work : works) {
    const detail::Ref<detail::WorkState>& state = detail::Access::state(work);
    if (state.get() == nullptr && !state.revoked()) continue;
    last = &usable(state, "wait_any", site);
    detail::require_issued(*last, "wait_any", site);
  }
  if (last == nullptr) {
    detail::reject(site, "wait_any: expected 1 call or more, got {}",
                   works.empty() ? "an empty list" : "only null handles");
  }
  return last->context->dispatcher().wait_any(works, site);
}

}  // namespace ranksim
