#include "emulator/scheduler/scheduler.hpp"

#include "core/support/assert.hpp"

namespace ranksim::emulator {

void Hold::release() {
  if (--holders_ > 0) return;
  while (!due_.empty()) due_.back()->run_now();
}

void Task::run_at(Duration time) {
  const bool is_due = time <= scheduler_->now();
  if (is_due && state_ == State::ready) return;
  cancel();
  if (is_due) {
    scheduler_->add_ready(*this);
  } else if (time != detail::never) {
    scheduler_->add_timed(*this, time);
  }
}

void Task::cancel() {
  if (state_ == State::ready) Scheduler::unlist(*this, scheduler_->ready_);
  if (state_ == State::held) Scheduler::unlist(*this, hold_->due_);
  if (state_ == State::timed) scheduler_->remove_timed(*this);
}

Duration Scheduler::next_time() const {
  if (!ready_.empty()) return now_;
  return timed_.empty() ? detail::never : timed_.front().time;
}

void Scheduler::run_next() {
  if (ready_.empty()) {
    RANKSIM_ASSERT(!timed_.empty());
    now_ = timed_.front().time;
    while (!timed_.empty() && timed_.front().time == now_) {
      Task& due = *timed_.front().task;
      remove_timed(due);
      add_ready(due);
    }
    prefetch_next_tasks();
  }
  Task& task = *ready_[ready_.size() == 1 ? 0 : random_.below(ready_.size())];
  unlist(task, ready_);
  if (task.hold_ != nullptr && task.hold_->is_held()) {
    enlist(task, task.hold_->due_, Task::State::held);
    return;
  }
  const Callback action = task.action_;  // The action may destroy its task.
  action();
}

// In a world that outgrows the cache, each task finds its rank's memory cold.
void Scheduler::prefetch_next_tasks() const {
  constexpr std::size_t tasks_in_cache = 1024;
  if (timed_.size() < tasks_in_cache) return;
  const auto prefetch = [](const void* place, int first_line, int last_line) {
    for (std::ptrdiff_t line = first_line; line <= last_line; ++line) {
      const auto address = reinterpret_cast<std::intptr_t>(place) + (64 * line);
      __builtin_prefetch(
          reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
    }
  };
  const Task& next = *timed_[0].task;
  prefetch(&next, -3, 3);
  prefetch(next.target(), 0, 3);
  for (const void* const lead : next.leads_) {
    if (lead != nullptr) prefetch(lead, 0, 3);
  }
  prefetch(timed_[1].task, 0, 1);
  prefetch(timed_[2].task, 0, 1);
}

void Scheduler::enlist(Task& task, std::vector<Task*>& list, Task::State state) {
  task.state_ = state;
  task.index_ = static_cast<std::uint32_t>(list.size());
  list.push_back(&task);
}

void Scheduler::unlist(Task& task, std::vector<Task*>& list) {
  Task* const last = list.back();
  last->index_ = task.index_;
  list[task.index_] = last;
  list.pop_back();
  task.state_ = Task::State::idle;
}

void Scheduler::add_timed(Task& task, Duration time) {
  task.state_ = Task::State::timed;
  timed_.emplace_back();
  settle(timed_.size() - 1, {time, &task});
}

void Scheduler::remove_timed(Task& task) {
  const Timed last = timed_.back();
  timed_.pop_back();
  if (last.task != &task) settle(task.index_, last);
  task.state_ = Task::State::idle;
}

void Scheduler::settle(std::size_t index, Timed entry) {
  while (index > 0 && entry.time < timed_[(index - 1) / 2].time) {
    place(index, timed_[(index - 1) / 2]);
    index = (index - 1) / 2;
  }
  for (std::size_t child = (2 * index) + 1; child < timed_.size(); child = (2 * index) + 1) {
    // Without a branch, which would be a toss-up.
    if (child + 1 < timed_.size())
      child += static_cast<std::size_t>(timed_[child + 1].time < timed_[child].time);
    if (timed_[child].time >= entry.time) break;
    place(index, timed_[child]);
    index = child;
  }
  place(index, entry);
}

void Scheduler::place(std::size_t index, Timed entry) {
  timed_[index] = entry;
  entry.task->index_ = static_cast<std::uint32_t>(index);
}

}  // namespace ranksim::emulator
