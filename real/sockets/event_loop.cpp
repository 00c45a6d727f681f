#include "real/sockets/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>

namespace ranksim::real {

using detail::never;

namespace {

constexpr std::uint64_t alarm_id = 0;

void add_to(int epoll, int descriptor, std::uint64_t id) {
  epoll_event wish{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.u64 = id}};
  posix::checked(epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &wish), "watching a descriptor");
}

}  // namespace

Duration monotonic_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

EventLoop::Watch::Watch(EventLoop& loop, posix::Descriptor descriptor, Callback on_change)
    : loop_(&loop), descriptor_(std::move(descriptor)), on_change_(on_change) {
  const std::lock_guard lock(loop);
  id_ = ++loop.watches_made_;
  add_to(loop.epoll_.get(), descriptor_.get(), id_);
  loop.watches_.emplace(id_, this);
}

EventLoop::Watch::~Watch() {
  const std::lock_guard lock(*loop_);
  // Closing is not enough where a forked child has a copy.
  epoll_ctl(loop_->epoll_.get(), EPOLL_CTL_DEL, descriptor_.get(), nullptr);
  loop_->watches_.erase(id_);
}

class EventLoop::LoopTimer final : public detail::Timer {
 public:
  LoopTimer(EventLoop& loop, Callback on_expiry) : loop_(&loop), on_expiry_(on_expiry) {}
  LoopTimer(const LoopTimer&) = delete;
  LoopTimer& operator=(const LoopTimer&) = delete;
  ~LoopTimer() override { set(never); }

  void set(Duration time) override {
    const std::lock_guard lock(*loop_);
    if (entry_) loop_->timers_.erase(*entry_);
    entry_.reset();
    if (time == never) return;
    entry_ = loop_->timers_.emplace(time, this);
    loop_->ring_at(time);
  }

  void expire() {
    set(never);
    const Callback on_expiry = on_expiry_;
    on_expiry();
  }

 private:
  EventLoop* loop_;
  Callback on_expiry_;
  std::optional<std::multimap<Duration, LoopTimer*>::iterator> entry_;
};

EventLoop::EventLoop(Duration epoch)
    : epoch_(epoch),
      epoll_(posix::checked(epoll_create1(EPOLL_CLOEXEC), "making an epoll")),
      alarm_(posix::checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                            "making a timer")) {
  add_to(epoll_.get(), alarm_.get(), alarm_id);
}

EventLoop::~EventLoop() {
  if (!thread_.joinable()) return;
  lock();
  is_stopping_ = true;
  ring_at({});
  unlock();
  thread_.join();
}

std::unique_ptr<detail::Timer> EventLoop::make_timer(Callback on_expiry) {
  return std::make_unique<LoopTimer>(*this, on_expiry);
}

void EventLoop::start_thread() {
  // Signals stay with the program's thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  thread_ = std::thread([this] {
    while (!is_stopping_) run_once(never);
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void EventLoop::lock() {
  if (owner_ != std::this_thread::get_id()) {
    mutex_.lock();
    owner_ = std::this_thread::get_id();
  }
  ++depth_;
}

void EventLoop::unlock() {
  if (--depth_ > 0) return;
  owner_ = std::thread::id();
  mutex_.unlock();
}

void EventLoop::park(Duration deadline) {
  if (!thread_.joinable()) {
    run_once(deadline);
    return;
  }
  const std::lock_guard outer(*this);
  const int depth = std::exchange(depth_, 0);
  owner_ = std::thread::id();
  std::unique_lock held(mutex_, std::adopt_lock);
  woken_.wait_for(held, std::min<Duration>(deadline - now(), std::chrono::hours(1)));
  held.release();
  owner_ = std::this_thread::get_id();
  depth_ = depth;
}

void EventLoop::run_once(Duration deadline) {
  if (deadline != never) ring_at(deadline);
  std::array<epoll_event, 64> events{};
  // It is -1 after a signal, which counts as returning early.
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
  for (int index = 0; index < count; ++index) {
    const std::lock_guard lock(*this);
    const std::uint64_t id = events[static_cast<std::size_t>(index)].data.u64;
    if (id == alarm_id) {
      run_timers();
    } else if (const auto watch = watches_.find(id); watch != watches_.end()) {
      const Callback on_change = watch->second->on_change_;
      on_change();
    }
  }
}

void EventLoop::run_timers() {
  // Those that are set meanwhile wait for the next round, so none can starve the sockets.
  const Duration began = now();
  alarm_time_ = Duration::min();
  while (!timers_.empty() && timers_.begin()->first <= began) timers_.begin()->second->expire();
  alarm_time_ = never;
  if (!timers_.empty()) ring_at(timers_.begin()->first);
}

// An alarm that is too early costs only a wake-up, so it is never put off.
void EventLoop::ring_at(Duration time) {
  if (time >= alarm_time_) return;
  alarm_time_ = time;
  constexpr std::int64_t billion = 1'000'000'000;
  const std::int64_t at = std::max<std::int64_t>(detail::after(epoch_, time).count(), 1);
  const itimerspec setting{.it_interval = {}, .it_value = {at / billion, at % billion}};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void EventLoop::close_inherited_descriptors(int but_for) const {
  for (const auto& [id, watch] : watches_) {
    if (watch->descriptor() != but_for) close(watch->descriptor());
  }
  close(alarm_.get());
  close(epoll_.get());
}

}  // namespace ranksim::real
