#pragma once

#include <deque>
#include <map>
#include <memory>

#include "core/context/rank_context.hpp"

namespace ranksim::bridge {

/// A receive from any source, which waits for a send.
struct Ticket {
  /// Blocks until it has a sender, or throws TimeoutError. Without a timeout it only looks.
  void await_sender(const CallOptions& options) const;

  detail::RankContext* receiver;
  std::optional<int> sender{};
};

/// The engine's receives name their sources. So for a library with tags, this board, which all
/// ranks share, finds a sender for each receive that names none. The data go as any other's. A
/// *channel* is one group, receiver and tag.
class MailBoard {
 public:
  /// Whether a ticket has taken it.
  bool post_send(const std::string& channel, int sender);
  void post_receive(const std::string& channel, int sender);
  /// The sender of the earliest send that waits. If there is none, the ticket gets the next.
  std::optional<int> post_ticket(const std::string& channel, const std::shared_ptr<Ticket>& ticket);

 private:
  struct Channel {
    /// The senders, in the order of their sends.
    std::deque<int> sends;
    /// How many receives name each sender.
    std::map<int, int> receives;
    /// They go with their rank.
    std::deque<std::weak_ptr<Ticket>> tickets;
  };

  void drop_if_empty(const std::string& channel);

  std::map<std::string, Channel> channels_;
};

}  // namespace ranksim::bridge
