#pragma once

#include <ranksim/duration.hpp>

#include "bridge/processes/reaper.hpp"
#include "bridge/protocol/connection.hpp"
#include "bridge/protocol/shared_memory.hpp"
#include "bridge/protocol/sites.hpp"

namespace ranksim::bridge {

/// The place that a script's own worker asks for.
struct Claim {
  int rank;
  int size;
  /// How many workers had ended when its process began.
  std::int64_t ended_before;
};

/// The process of one rank, as the emulator sees it. Destroying it kills the process.
class RankProcess {
 public:
  enum class State { running, asking, ended, stuck };

  /// The client writes its stack to `dumps`.
  RankProcess(const Client& client, posix::Descriptor socket, posix::Descriptor dumps,
              Lifeline lifeline)
      : client_(&client),
        connection_(std::move(socket)),
        dumps_(std::move(dumps)),
        lifeline_(std::move(lifeline)) {}

  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess() { release_output(); }

  /// Until this is called, what the client hands over to be printed is kept.
  void release_output();

  /// Blocks the whole thread, in real time, while the process is running, or for `longest`. Returns
  /// the time taken.
  Duration listen(Duration longest);
  /// Of a `wait` that has just ended, without the time for which the process has waited for a
  /// core. Other jobs or a quota may leave it little of one.
  Duration own_part_of(Duration wait);
  /// One that is still running is stuck from now on, and is killed.
  void give_up();
  State state() const { return state_; }

  /// Valid while it is asking.
  const Message& request() const { return request_; }
  Message take_request() { return std::exchange(request_, {}); }
  /// Lets it run on.
  void answer(const Message& reply);
  SharedMemory& memory() { return memory_; }

  /// Whether a client has ever run there.
  bool has_attached() const { return client_id_ != 0; }
  pid_t client_id() const { return client_id_; }
  /// Whether it has come to join the job, and so has loaded its libraries.
  bool has_initialised() const { return has_initialised_; }
  /// Nothing unless it is a worker that has said which.
  const std::optional<Claim>& claim() const { return claim_; }
  /// What it has told of the default groups that it has made since this was last asked.
  std::vector<Json> take_worlds() { return std::exchange(worlds_, {}); }
  /// Stops its client for good, but leaves the children of that alone.
  void freeze() const;
  /// Of one that has ended.
  const posix::Ending& ending() const { return ending_; }
  /// Shows on standard error where it crashed or was stuck, if known, and returns the user's line.
  Site show_last_stack(int rank) const;

 private:
  void take_messages();
  void print(int stream, std::string text);
  void greet(const Json& hello);
  void ask_for_stack() const;
  std::string read_dumps() const;

  const Client* client_;
  Connection connection_;
  SharedMemory memory_;
  posix::Descriptor dumps_;
  Lifeline lifeline_;
  State state_ = State::running;
  Message request_;
  posix::Ending ending_;
  /// It may be a descendant of the process, if that is a shell.
  pid_t client_id_ = 0;
  bool has_initialised_ = false;
  std::optional<Claim> claim_;
  std::vector<Json> worlds_;
  Folders folders_;
  /// When it was last looked at.
  Duration processor_time_{};
  bool holds_output_ = true;
  std::vector<std::pair<int, std::string>> held_output_;
  std::size_t held_bytes_ = 0;
};

}  // namespace ranksim::bridge
