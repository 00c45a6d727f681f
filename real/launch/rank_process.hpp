#pragma once

#include <sys/types.h>

#include "real/journal/timeline.hpp"
#include "real/launch/output_relay.hpp"
#include "real/launch/rank_main.hpp"
#include "real/launch/refusals.hpp"

namespace ranksim::real {

/// A rank's process, as its supervisor sees it. It dies with this object, or with the thread that
/// made it.
class RankProcess {
 public:
  /// Its records go onto the end of `records`.
  RankProcess(const RankSeat& seat, EventLoop& loop, std::vector<Record>& records);
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess();

  int rank() const { return rank_; }
  Channel& channel() const { return channel_[0]; }
  bool is_alive() const { return id_ != 0; }
  /// Whether its program has not ended, and can go on now or later.
  bool is_running() const { return is_alive() && channel().stage != Channel::Stage::ended; }

  /// True the first time that it finds the process gone.
  bool reap_if_dead();
  /// Once it is gone: "was killed by SIGSEGV".
  const std::string& manner_of_death() const { return manner_of_death_; }
  std::optional<Refusal> refusal() const;

  // These return when the signal has had its effect. Stops nest.
  void kill();
  void stop();
  void resume();

  Duration last_heard() const { return last_time_; }
  /// Takes what it has recorded. False if that is nothing.
  bool collect();
  /// Adds a record about it, at `time` or else just after its own last.
  void record(Duration time, const detail::Event::Detail& detail);

 private:
  int rank_;
  std::vector<Record>* records_;
  posix::SharedArray<Channel> channel_{1};
  OutputRelay standard_output_;
  OutputRelay standard_error_;
  pid_t id_ = 0;
  int stops_ = 0;
  std::string unread_;
  Duration last_time_{};
  std::string manner_of_death_;
};

}  // namespace ranksim::real
