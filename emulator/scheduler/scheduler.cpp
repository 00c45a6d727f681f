#include "emulator/scheduler/scheduler.hpp"

#include <algorithm>
#include <span>

#include "core/support/assert.hpp"

namespace ranksim::emulator {

void Hold::release() {
  RANKSIM_ASSERT(holders_ > 0);
  if (--holders_ > 0) return;
  while (!due_.empty()) due_.back()->run_now();
}

// This and `run_next` are the innermost loop, and their helpers are too long to be inlined unasked.
[[gnu::flatten]] void Task::run_at(Duration time) {
  const bool is_due = time <= scheduler_->now();
  if (is_due && state_ == State::ready) return;
  cancel();
  if (is_due) {
    scheduler_->add_ready(*this);
  } else if (time != detail::never) {
    RANKSIM_ASSERT(state_ == State::idle);
    scheduler_->timed_.add(*this, time);
    state_ = State::timed;
  }
}

void Task::withdraw() {
  RANKSIM_ASSERT(state_ != State::idle);
  RANKSIM_ASSERT(state_ != State::held || hold_ != nullptr);
  if (state_ == State::timed) {
    scheduler_->timed_.remove(*this);
    state_ = State::idle;
  } else {
    Scheduler::unlist(*this, state_ == State::ready ? scheduler_->ready_ : hold_->due_);
  }
}

[[gnu::flatten]] void Scheduler::run_next() {
  if (ready_.empty()) {
    RANKSIM_ASSERT(timed_.size() > 0);
    timed_.advance([this](TimerWheel::Timer& due) { add_ready(static_cast<Task&>(due)); });
    RANKSIM_ASSERT(!ready_.empty());
    if (outgrows_the_cache()) prefetch_coming_tasks();
  }
  Task& task = *ready_[ready_.size() == 1 ? 0 : random_.below(ready_.size())];
  RANKSIM_ASSERT(task.state_ == Task::State::ready);
  unlist(task, ready_);
  if (task.hold_ != nullptr && task.hold_->is_held()) {
    enlist(task, task.hold_->due_, Task::State::held);
    return;
  }
  const Callback action = task.action_;  // The action may destroy its task.
  action();
}

void Scheduler::prefetch_coming_tasks() {
  const auto prefetch = [](const void* place, int first_line, int last_line) {
    for (std::ptrdiff_t line = first_line; line <= last_line; ++line) {
      const auto address = reinterpret_cast<std::intptr_t>(place) + (64 * line);
      __builtin_prefetch(
          reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
    }
  };
  const auto prefetch_task = [&](const Task& task) {
    prefetch(&task, -3, 3);
    prefetch(task.target(), 0, 3);
    prefetch(task.hold_, 0, 0);
    for (const void* const lead : task.leads_) {
      if (lead != nullptr) prefetch(lead, -1, 4);
    }
  };
  constexpr std::size_t ready_max = 16;
  for (const Task* const task : std::span(ready_).first(std::min(ready_.size(), ready_max)))
    prefetch_task(*task);
  if (const TimerWheel::Timer* const timer = timed_.peek())
    prefetch_task(static_cast<const Task&>(*timer));
}

void Scheduler::enlist(Task& task, std::vector<Task*>& list, Task::State state) {
  RANKSIM_ASSERT(task.state_ == Task::State::idle || task.state_ == Task::State::timed);
  task.state_ = state;
  task.place_ = static_cast<std::uint32_t>(list.size());
  list.push_back(&task);
}

void Scheduler::unlist(Task& task, std::vector<Task*>& list) {
  RANKSIM_ASSERT(task.place_ < list.size() && list[task.place_] == &task);
  Task* const last = list.back();
  last->place_ = task.place_;
  list[task.place_] = last;
  list.pop_back();
  task.state_ = Task::State::idle;
}

}  // namespace ranksim::emulator
