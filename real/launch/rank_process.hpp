#pragma once

#include "posix/child_process.hpp"
#include "real/journal/timeline.hpp"
#include "real/launch/output_relay.hpp"
#include "real/launch/rank_main.hpp"
#include "real/launch/refusals.hpp"

namespace ranksim::real {

/// A rank's process, as its supervisor sees it.
class RankProcess {
 public:
  /// Its records go onto the end of `records`.
  RankProcess(const RankSeat& seat, EventLoop& loop, std::vector<Record>& records);

  int rank() const { return rank_; }
  Channel& channel() const { return channel_[0]; }
  bool is_alive() const { return process_.id() != 0; }
  /// Whether its program has not ended, and can go on now or later.
  bool is_running() const { return is_alive() && channel().stage != Channel::Stage::ended; }

  /// True the first time that it finds the process gone.
  bool reap_if_dead();
  /// Once it is gone: "was killed by SIGSEGV".
  std::string manner_of_death() const { return process_.ending().describe(); }
  std::optional<Refusal> refusal() const;

  // These return when the signal has had its effect. Stops nest.
  void kill() { process_.kill(); }
  void stop();
  void resume();

  Duration last_heard() const { return last_time_; }
  /// Takes what it has recorded. False if that is nothing.
  bool collect();
  /// Adds a record about it, at `time` or else just after its own last.
  void record(Duration time, const detail::Event::Detail& detail);

 private:
  [[noreturn]] void become_rank(const RankSeat& seat, const EventLoop& loop);

  int rank_;
  std::vector<Record>* records_;
  posix::SharedArray<Channel> channel_{1};
  OutputRelay standard_output_;
  OutputRelay standard_error_;
  int stops_ = 0;
  std::string unread_;
  Duration last_time_{};
  /// Last, so that it has gone when the relays pass on the rest of its output.
  posix::ChildProcess process_;
};

}  // namespace ranksim::real
