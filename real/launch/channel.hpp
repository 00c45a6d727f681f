#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <string>
#include <string_view>

namespace ranksim::real {

/// A descriptor by which any rank wakes its supervisor.
struct Doorbell {
  void ring() const;
  /// Rings, and returns a moment later.
  void ring_and_pause() const;

  int descriptor;
};

/// What a rank's process tells its supervisor, in memory that they share. Writing takes no system
/// call, and what is written survives the writer's death.
class Channel {
 public:
  enum class Stage { starting, refused, refused_for_room, at_gate, running, ended };
  enum class Activity { own_code, computing, blocked };

  Channel();

  /// For the rank. It waits while the buffer is full.
  void write(std::string_view bytes, Doorbell doorbell);
  /// For the supervisor: appends all that has been written since the last time.
  void read(std::string& bytes);

  // The kernel releases a dying thread's robust mutex before it closes the process's sockets. So
  // the supervisor can date a death before the errors that it causes.
  void begin_life();
  bool has_life_ended();

  std::atomic<Stage> stage = Stage::starting;
  std::atomic<Activity> activity = Activity::own_code;
  std::atomic<bool> has_thrown = false;
  /// Or has skipped its test.
  std::atomic<bool> has_failed_a_check = false;

 private:
  static constexpr std::size_t capacity = std::size_t{1} << 20U;

  pthread_mutex_t life_;
  std::atomic<std::size_t> written_ = 0;
  std::atomic<std::size_t> read_ = 0;
  std::array<char, capacity> ring_;
};

}  // namespace ranksim::real
