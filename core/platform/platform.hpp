#pragma once

#include <cstddef>
#include <memory>
#include <ranksim/framing.hpp>
#include <ranksim/net.hpp>
#include <ranksim/random.hpp>
#include <string>

#include "core/support/callback.hpp"
#include "core/support/deadline.hpp"

namespace ranksim::detail {

enum class ConnectState { connecting, connected, refused, timed_out };

/// A non-blocking TCP socket. Destroying it closes it.
class RawSocket {
 public:
  virtual ~RawSocket() = default;

  virtual ConnectState connect_state() const = 0;

  /// Either may be short, and neither is ever interrupted. Null `data` moves a size without
  /// bytes, for meta tensors.
  virtual IoResult read(std::byte* data, std::size_t size) = 0;
  virtual IoResult write(const std::byte* data, std::size_t size, bool more) = 0;

  /// Moves a size without bytes in the very packets that real bytes would take. Only the emulator
  /// has transfers whose bytes go another way.
  virtual IoResult write_filler(std::size_t size) { return write(nullptr, size, false); }

  virtual void shutdown_write() = 0;
  /// Makes the close a reset, like SO_LINGER with no time.
  virtual void reset_on_close() = 0;

  virtual Address local_address() const = 0;
  virtual Address peer_address() const = 0;
  /// For reports only. It is -1 where the platform cannot tell, or the peer is no rank.
  virtual int peer_rank() const { return -1; }

  /// `on_change` is called when the connect ends, or a read or write that would have blocked is
  /// worth trying again. Like an edge-triggered epoll, it is not called for what was true before.
  virtual void watch(Callback on_change) = 0;
  /// For a callback that has more to do: has it called again once the others have had a turn. False
  /// where time stands still during a callback, so that it may as well go on.
  virtual bool yield() { return false; }
};

class RawListener {
 public:
  virtual ~RawListener() = default;

  /// Null if no connection is waiting.
  virtual std::unique_ptr<RawSocket> accept() = 0;
  virtual Address address() const = 0;
  virtual void watch(Callback on_connection) = 0;
  /// As a socket's.
  virtual bool yield() { return false; }
  /// Whether the last `accept` left a connection waiting, for want of a descriptor.
  virtual bool lacks_a_descriptor() const { return false; }
  /// Hangs up on that connection, and says so.
  virtual void turn_away() {}
};

/// Destroying a timer cancels it.
class Timer {
 public:
  virtual ~Timer() = default;

  /// Replaces any earlier time. `never` cancels.
  virtual void set(Duration time) = 0;
};

/// What time costs on a platform.
struct Pacing {
  /// What a call takes before it sends anything.
  Duration launch;
  /// The longest that a poll may sleep.
  Duration poll_max;
  /// The clock stands still while the program runs, so a loop of calls must be made to pause.
  bool needs_pauses;
};

/// What a process gets from its operating system: a clock, sockets, waiting and random numbers.
///
/// Callbacks run in the background of the rank's program, one at a time, and must not block. Where
/// they have a thread of their own, the program holds an `Exclusive` to touch what they touch.
class Platform {
 public:
  /// With a `virtual_clock`, callbacks run on the program's thread, and nothing needs a lock.
  explicit Platform(const Duration* virtual_clock = nullptr) : virtual_clock_(virtual_clock) {}
  virtual ~Platform() = default;

  Duration now() const { return virtual_clock_ != nullptr ? *virtual_clock_ : real_time(); }
  /// Real time is the program's to use, so by default a poll only lets the engine run.
  virtual Pacing pacing() const { return {{}, std::chrono::microseconds(50), false}; }
  /// For ranksim's own decisions, such as a backoff. The program has another stream.
  virtual Random& random() = 0;

  virtual std::string host_name() const = 0;
  /// For reports only: the rank that listens there, or -1.
  virtual int rank_at(const Address&) const { return -1; }

  /// Throws NetworkError if the port is in use.
  virtual std::unique_ptr<RawListener> listen(int port, int backlog) = 0;
  /// Begins to connect. Throws NetworkError if the host is unknown or no port is free.
  virtual std::unique_ptr<RawSocket> connect(const Address& address) = 0;
  virtual std::unique_ptr<Timer> make_timer(Callback on_expiry) = 0;

  /// Blocks the program until `unpark` or the deadline. It may return early.
  virtual void park(Duration deadline) = 0;
  virtual void unpark() = 0;
  /// For a program that waits for something outside the run, and keeps the time for that itself.
  virtual void excuse_silence() {}

  /// For a program that stands in for a process elsewhere: ends the rank as a crash would, and does
  /// not return. `accident` completes "the process ...". Only the emulator has such programs.
  virtual void perish(std::string_view /*accident*/) {}

  virtual void lock() {}
  virtual void unlock() {}
  bool needs_lock() const { return virtual_clock_ == nullptr; }

 private:
  virtual Duration real_time() const { return {}; }

  const Duration* virtual_clock_;
};

/// Holds the platform's callbacks off, except while the program is parked. These nest.
class Exclusive {
 public:
  explicit Exclusive(Platform& platform) : platform_(platform.needs_lock() ? &platform : nullptr) {
    if (platform_ != nullptr) platform_->lock();
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;
  ~Exclusive() {
    if (platform_ != nullptr) platform_->unlock();
  }

 private:
  Platform* platform_;
};

}  // namespace ranksim::detail
