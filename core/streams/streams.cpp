#include "core/streams/streams.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/model/remark.hpp"
#include "core/platform/device.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/support/assert.hpp"
#include "core/support/reject.hpp"

namespace ranksim::detail {

Streams::~Streams() {
  const auto is_on_device = [](const Lane* each) {
    return std::ranges::any_of(each->entries, [](const Entry& entry) {
      return entry.op.end != nullptr || entry.op.work.is_call();
    });
  };
  if (std::ranges::any_of(busy_, is_on_device)) context_->job().device->keep_all_memory();
}

StreamId Streams::make(const StreamTraits& traits) {
  const Exclusive exclusive(context_->platform());
  // Positions go on counting, which is true only of work that the host has seen finish. Taking such
  // numbers again keeps the clocks short.
  const auto is_spent = [&](StreamId stream) {
    const Lane& each = lane(stream);
    // Its own position is the quickest to tell.
    return each.is_released && host_[stream] >= each.clock[stream] && host_.covers(each.clock);
  };
  StreamId stream = 0;
  while (stream < std::ssize(lanes_) && !is_spent(stream)) ++stream;
  if (stream == std::ssize(lanes_)) {
    const auto is_named = [](const auto& each) { return !each->name.empty(); };
    if (!traits.name.empty() && std::ranges::count_if(lanes_, is_named) >= named_max) {
      reject(traits.site,
             "make_stream: expected at most {} streams that are alive or that the program has "
             "yet to synchronize; use streams again",
             named_max);
    }
    Lane& made = *lanes_.emplace_back(std::make_unique<Lane>());
    made.streams = this;
    made.timer = context_->platform().make_timer(Callback::to<&Lane::on_timer>(&made));
  }
  Lane& made = lane(stream);
  RANKSIM_ASSERT(made.entries.empty());
  made.name = traits.name;
  made.kind = traits.kind;
  made.device = traits.device;
  made.is_released = false;
  context_->emit(StreamMade{stream, traits.name, traits.group, traits.site});
  return stream;
}

void Streams::release(StreamId stream) { lane(stream).is_released = true; }

void Streams::add_implicit_waits(const Lane& own, StreamClock& clock) const {
  using enum StreamKind;
  clock.join(host_);
  if (own.kind == independent) return;
  const StreamKind partner = own.kind == legacy ? blocking : legacy;
  for (const auto& other : lanes_) {
    if (other->kind == partner && other->device == own.device) clock.join(other->clock);
  }
}

const StreamClock& Streams::record(StreamId stream) {
  Lane& own = lane(stream);
  add_implicit_waits(own, own.clock);
  return own.clock;
}

const StreamClock& Streams::peek(StreamId stream) {
  recorded_ = lane(stream).clock;
  add_implicit_waits(lane(stream), recorded_);
  return recorded_;
}

const StreamClock& Streams::record_device(std::optional<int> device) {
  recorded_ = {};
  for (const auto& each : lanes_) {
    if (each->device == device.value_or(each->device)) recorded_.join(each->clock);
  }
  return recorded_;
}

const StreamClock& Streams::record_named_work() {
  recorded_ = {};
  for (const auto& each : lanes_) {
    if (!each->name.empty()) recorded_.join(each->clock);
  }
  return recorded_;
}

void Streams::wait(StreamId stream, const StreamClock& event) {
  lane(stream).clock.join(event);
  record(stream);
}

void Streams::make_room(StreamId stream, Site site) {
  const Exclusive exclusive(context_->platform());
  drop_retired();
  if (has_room(stream)) return;
  recorded_ = {};
  recorded_.join(StreamPlace{stream, finished_[stream] + 1});
  recorded_.join(lane(stream).entries.front().op.work.after);
  block_until(recorded_, "for room on a full stream", site);
}

StreamPlace Streams::enqueue(StreamId stream, StreamOp op) {
  const Exclusive exclusive(context_->platform());
  Lane& own = lane(stream);
  const StreamPlace place{stream, own.clock[stream] + 1};
  op.work.after = record(stream);
  op.work.place = place;
  if (op.work.shown_on == no_stream) op.work.shown_on = stream;
  own.clock.join(place);
  RANKSIM_ASSERT(place.position == finished_[stream] + std::ssize(own.entries) + 1);
  if (op.work.is_call()) own.calls.push_back(place.position);
  const StreamId streams = op.work.after.size();
  const Entry& entry = own.entries.emplace_back(
      Entry{.op = std::move(op), .issued = context_->platform().now(), .finished_from = streams});
  if (!entry.op.is_marker) context_->emit(StreamWorkIssued{&entry.op.work, entry.op.work.site});
  if (own.entries.size() == 1) {
    busy_.push_back(&own);
    advance();
  }
  return place;
}

Streams::Entry& Streams::entry_at(StreamPlace place) const {
  RANKSIM_ASSERT(!finished_.covers(place));
  const auto index = static_cast<std::size_t>(place.position - finished_[place.stream] - 1);
  return lane(place.stream).entries.at(index);
}

void Streams::open(StreamPlace gate) {
  Entry& entry = entry_at(gate);
  RANKSIM_ASSERT(entry.op.is_gate && entry.stage != Stage::over);
  entry.stage = Stage::over;
  advance();
}

void Streams::finish_call(StreamPlace place, std::function<void()> at_its_turn) {
  Entry& entry = entry_at(place);
  entry.op.on_finish = std::move(at_its_turn);
  std::deque<std::int64_t>& calls = lane(place.stream).calls;
  RANKSIM_ASSERT(!calls.empty() && calls.front() == place.position);
  calls.pop_front();
  entry.op.release = {};
  // The chore that is on its way still needs the entry.
  if (entry.stage != Stage::in_body) entry.stage = Stage::over;
  advance();
}

bool Streams::has_earlier_use_of_outputs(StreamPlace call) const {
  if (finished_.covers(call)) return false;
  const StreamWork& work = entry_at(call).op.work;
  const auto is_of_an_output = [&](const MemoryUse& use) {
    return std::ranges::any_of(work.uses, [&](const MemoryUse& own) {
      return own.is_write && own.bytes.overlaps(use.bytes);
    });
  };
  return std::ranges::any_of(busy_, [&](const Lane* each) {
    return std::ranges::any_of(each->entries, [&](const Entry& entry) {
      return entry.stage != Stage::over && work.after.covers(entry.op.work.place) &&
             std::ranges::any_of(entry.op.work.uses, is_of_an_output);
    });
  });
}

std::vector<CallNumber> Streams::calls_in(const StreamClock& clock, StreamId but) const {
  std::vector<CallNumber> numbers;
  for (const Lane* const each : busy_) {
    const StreamId stream = each->entries.front().op.work.place.stream;
    const auto beyond = std::ranges::upper_bound(each->calls, clock[stream]);
    if (stream != but && beyond != each->calls.begin())
      numbers.push_back(entry_at({stream, *std::prev(beyond)}).op.work.call);
  }
  return numbers;
}

void Streams::advance() {
  may_advance_further_ = true;
  // Releasing a call may finish it, which comes back here.
  if (std::exchange(is_advancing_, true)) return;
  while (std::exchange(may_advance_further_, false)) {
    for (Lane* const each : busy_) {
      while (!each->entries.empty() && step(*each)) may_advance_further_ = true;
    }
    std::erase_if(busy_, [](const Lane* each) { return each->entries.empty(); });
  }
  is_advancing_ = false;
  if (is_awaiting_ && has_finished(awaited_)) context_->wake();
}

bool Streams::step(Lane& lane) {
  Entry& entry = lane.entries.front();
  if (entry.stage == Stage::running || entry.stage == Stage::in_body) return false;
  for (StreamId& next = entry.finished_from; next > 0; --next) {
    if (!finished_.covers({next - 1, entry.op.work.after[next - 1]})) return false;
  }
  if (entry.stage == Stage::queued) begin(lane, entry);
  if (entry.stage != Stage::over) return false;
  finish(lane);
  return true;
}

void Streams::begin(Lane& lane, Entry& entry) {
  const StreamOp& op = entry.op;
  entry.began = context_->platform().now();
  entry.stage = Stage::running;
  if (op.is_gate) return;
  if (op.end) {
    look_at_device(lane, entry);
  } else if (op.is_marker) {
    entry.stage = Stage::over;
  } else if (!op.work.is_call()) {
    const FaultHooks* const faults = context_->job().faults;
    const double factor = faults == nullptr ? 1 : faults->slowdown(context_->rank());
    lane.timer->set(context_->deadline_in(
        from_nanoseconds(static_cast<double>(op.work.duration.count()) * factor)));
  } else if (op.body) {
    entry.stage = Stage::in_body;
    context_->post(Callback::to<&Lane::run_body>(&lane));
  } else if (op.release) {
    op.release();
  }
}

Duration Streams::next_look(Duration since) const {
  using namespace std::chrono_literals;
  constexpr int interval_divisor = 64;
  return context_->deadline_in(
      std::clamp<Duration>((context_->platform().now() - since) / interval_divisor, 20us, 2ms));
}

void Streams::note_kernel_error() {
  const Exclusive exclusive(context_->platform());
  if (!kernel_error) kernel_error = std::current_exception();
}

void Streams::look_at_device(Lane& lane, Entry& entry) {
  try {
    if (!entry.op.end->has_passed()) {
      lane.timer->set(next_look(entry.began));
      return;
    }
  } catch (const BackendError&) {
    // A device that has failed runs nothing any more.
    note_kernel_error();
  }
  entry.stage = Stage::over;
}

void Streams::Lane::on_timer() {
  Entry& entry = entries.front();
  RANKSIM_ASSERT(entry.stage == Stage::running && !entry.op.work.is_call());
  if (entry.op.end) {
    streams->look_at_device(*this, entry);
  } else {
    entry.stage = entry.op.body ? Stage::in_body : Stage::over;
    if (entry.op.body) streams->context_->post(Callback::to<&Lane::run_body>(this));
  }
  streams->advance();
}

void Streams::Lane::run_body() {
  Entry& entry = entries.front();
  RANKSIM_ASSERT(entry.stage == Stage::in_body);
  entry.op.body();
  const Callback release = entry.op.release;
  entry.stage = release ? Stage::running : Stage::over;
  if (release) release();
  streams->advance();
}

void Streams::finish(Lane& lane) {
  Entry& entry = lane.entries.front();
  const StreamWork& work = entry.op.work;
  RANKSIM_ASSERT(finished_[work.place.stream] + 1 == work.place.position);
  if (!work.is_call() && !entry.op.is_marker) {
    if (context_->job().has_undefined_data) {
      context_->remark(
          {context_->rank(), DataMoved{work.name, work.site, work.uses, work.flows, true}});
    }
    context_->emit(KernelFinished{&work, entry.began, work.site});
  }
  if (entry.op.on_finish) entry.op.on_finish();
  finished_.join(work.place);
  // A program that makes only plain calls from here on would never drop them.
  if (StreamOp& op = entry.op; !work.is_plain) {
    retired_.push_back(
        {std::move(op.body), std::move(op.on_finish), std::move(op.memory), std::move(op.end)});
  }
  lane.entries.pop_front();
}

const Streams::Entry* Streams::oldest_call_in(const StreamClock& clock) const {
  const Entry* oldest = nullptr;
  for (const Lane* const each : busy_) {
    if (each->calls.empty()) continue;
    const StreamPlace place{each->entries.front().op.work.place.stream, each->calls.front()};
    if (!clock.covers(place)) continue;
    const Entry& entry = entry_at(place);
    if (oldest == nullptr || entry.op.work.call < oldest->op.work.call) oldest = &entry;
  }
  return oldest;
}

CallNumber Streams::first_call_in(const StreamClock& clock) const {
  const Entry* const call = oldest_call_in(clock);
  return call == nullptr ? 0 : call->op.work.call;
}

Duration Streams::kernel_time_in(const StreamClock& clock) const {
  Duration total{};
  for (const Lane* const each : busy_) {
    for (const Entry& entry : each->entries) {
      if (!clock.covers(entry.op.work.place)) break;
      total = after(total, entry.op.work.duration);
    }
  }
  return total;
}

// The harness hears of a wait for each call in turn, the oldest first, which no other call holds
// up. So a hang on a stream is explained like any other.
bool Streams::block_until(const StreamClock& clock, std::string_view what, Site site,
                          Duration deadline) {
  using Reason = WaitBegan::Reason;
  context_->require_no_kernel(site);
  const Exclusive exclusive(context_->platform());
  awaited_ = clock;
  is_awaiting_ = true;
  bool is_in_time = true;
  while (is_in_time && !has_finished(awaited_)) {
    const Entry* const call = oldest_call_in(awaited_);
    WaitBegan wait{.reason = Reason::compute, .site = site, .what = what};
    if (call == nullptr) {
      if (what.empty()) wait.what = "for kernels";
      wait.deadline = std::min(deadline, context_->deadline_in(kernel_time_in(awaited_)));
    } else {
      wait.reason = deadline == never ? Reason::call : Reason::poll;
      wait.deadline = std::min(deadline, call->op.deadline);
      wait.call = call->op.work.call;
    }
    const WaitScope scope(*context_, wait);
    is_in_time = context_->park_until(
        deadline, [&] { return has_finished(awaited_) || oldest_call_in(awaited_) != call; });
  }
  is_awaiting_ = false;
  drop_retired();
  return is_in_time;
}

void Streams::catch_up(const StreamClock& clock) {
  const Exclusive exclusive(context_->platform());
  RANKSIM_ASSERT(has_finished(clock));
  if (host_.covers(clock)) return;
  host_.join(clock);
  context_->emit(HostCaughtUp{&host_});
}

void Streams::synchronize(const StreamClock& clock, std::string_view what, Site site) {
  context_->pace(site);
  block_until(clock, what, site);
  catch_up(awaited_);
}

bool Streams::poll(const StreamClock& clock, Site site) {
  context_->pace(site);
  const Exclusive exclusive(context_->platform());
  // In real time, so short a wait may be over before the program has parked for it.
  context_->run_chores();
  Duration oldest = context_->platform().now();
  for (const Lane* const each : busy_) {
    const Entry& first = each->entries.front();
    if (clock.covers(first.op.work.place)) oldest = std::min(oldest, first.issued);
  }
  return block_until(clock, {}, site, context_->next_poll(oldest));
}

bool Streams::query(const StreamClock& clock, Site site) {
  if (!poll(clock, site)) return false;
  catch_up(awaited_);
  return true;
}

}  // namespace ranksim::detail
