#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "core/platform/platform.hpp"
#include "posix/descriptor.hpp"

namespace ranksim::real {

using detail::Callback;

/// CLOCK_MONOTONIC, which all processes of a host share.
Duration monotonic_time();

/// Calls back when descriptors change and timers expire: on a thread of its own once that has been
/// started, and otherwise inside `park`. One lock, which nests, covers the callbacks and all that
/// they touch. It is all of a platform but its sockets and its random numbers.
class EventLoop : public detail::Platform {
 public:
  /// Watches a descriptor, edge-triggered, and owns it.
  class Watch {
   public:
    Watch(EventLoop& loop, posix::Descriptor descriptor, Callback on_change);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    int descriptor() const { return descriptor_.get(); }

   private:
    friend class EventLoop;

    EventLoop* loop_;
    posix::Descriptor descriptor_;
    Callback on_change_;
    std::uint64_t id_ = 0;
  };

  /// Its times count from `epoch`, a monotonic time.
  explicit EventLoop(Duration epoch);
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop() override;

  std::unique_ptr<detail::Timer> make_timer(Callback on_expiry) final;

  void start_thread();
  void lock() final;
  void unlock() final;
  /// Gives the lock up meanwhile, however deeply it is held. It may return early.
  void park(Duration deadline) final;
  void unpark() final { woken_.notify_all(); }

  /// In a forked child, which will never use or destroy this copy of the loop.
  void close_inherited_descriptors(int but_for) const;

 private:
  Duration real_time() const final { return monotonic_time() - epoch_; }
  class LoopTimer;

  void run_once(Duration deadline);
  void run_timers();
  void ring_at(Duration time);

  Duration epoch_;
  posix::Descriptor epoll_;
  posix::Descriptor alarm_;
  Duration alarm_time_ = detail::never;
  /// By id, since a watch may go between epoll's answer and its turn.
  std::map<std::uint64_t, Watch*> watches_;
  std::uint64_t watches_made_ = 0;
  std::multimap<Duration, LoopTimer*> timers_;

  std::mutex mutex_;
  std::atomic<std::thread::id> owner_;
  int depth_ = 0;
  std::condition_variable woken_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace ranksim::real
