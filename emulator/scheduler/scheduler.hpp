#pragma once

#include <array>
#include <ranksim/random.hpp>
#include <vector>

#include "core/support/callback.hpp"
#include "core/support/deadline.hpp"
#include "emulator/scheduler/timer_wheel.hpp"

namespace ranksim::emulator {

using detail::Callback;

class Scheduler;
class Task;

/// Keeps the tasks of one process from running, as SIGSTOP does. Holds nest.
class Hold {
 public:
  bool is_held() const { return holders_ > 0; }
  void acquire() { ++holders_; }
  /// The last release lets the tasks that came due meanwhile run.
  void release();

 private:
  friend class Scheduler;
  friend class Task;

  int holders_ = 0;
  std::vector<Task*> due_;
};

/// Something that can happen: a rank resumes, a packet arrives, a timer fires. It is scheduled at
/// most once at a time, and destroying it cancels it.
class Task : private TimerWheel::Timer {
 public:
  Task(Scheduler& scheduler, Callback action, Hold* hold = nullptr)
      : scheduler_(&scheduler), action_(action), hold_(hold) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() { cancel(); }

  /// Replaces any earlier time. A time that has come makes it ready, and `never` cancels it.
  void run_at(Duration time);
  void run_now() { run_at(Duration::zero()); }
  void cancel() {
    if (is_scheduled()) withdraw();
  }
  bool is_scheduled() const { return state_ != State::idle; }
  bool is_timed() const { return state_ == State::timed; }

  void set_action(Callback action) { action_ = action; }
  void set_hold(Hold& hold) { hold_ = &hold; }
  /// Memory that the action will touch, beyond that around the task. It is only prefetched, and so
  /// may dangle.
  void set_leads(const void* first, const void* second) { leads_ = {first, second}; }
  const void* target() const { return action_.object(); }
  bool has_action() const { return static_cast<bool>(action_); }

 private:
  friend class Scheduler;
  enum class State : std::uint32_t { idle, ready, timed, held };

  void withdraw();

  Scheduler* scheduler_;
  Callback action_;
  Hold* hold_;
  std::array<const void*, 2> leads_{};
  State state_ = State::idle;
  std::uint32_t place_ = 0;  // In the ready list or the hold.
};

/// The virtual clock. Time stands still while tasks are ready, the seed picks among them, and then
/// it jumps to the next task that is due.
class Scheduler {
 public:
  explicit Scheduler(Random random) : random_(random) {}

  const Duration& now() const { return timed_.now(); }
  /// When the next task runs; `never` if nothing is scheduled.
  Duration next_time() { return ready_.empty() ? timed_.next().time : now(); }
  /// In a world so large, each task finds its rank's memory cold.
  bool outgrows_the_cache() const { return timed_.size() >= 1024; }

  /// Runs one task. There must be one.
  void run_next();

 private:
  friend class Task;

  static void enlist(Task& task, std::vector<Task*>& list, Task::State state);
  static void unlist(Task& task, std::vector<Task*>& list);
  void add_ready(Task& task) { enlist(task, ready_, Task::State::ready); }
  void prefetch_coming_tasks();

  Random random_;
  std::vector<Task*> ready_;
  TimerWheel timed_;
};

}  // namespace ranksim::emulator
