#pragma once

#include <deque>
#include <map>
#include <memory>

#include "core/context/rank_context.hpp"
#include "python/bridge/request.hpp"

namespace ranksim::python {

/// A receive from any source, which waits for a send.
struct Ticket {
  detail::RankContext* receiver;
  std::optional<int> sender{};
};

/// The sends and receives of Gloo's that have yet to meet, for one group, receiver and tag.
struct Channel {
  /// The senders, in the order of their sends.
  std::deque<int> sends;
  /// How many receives name each sender.
  std::map<int, int> receives;
  /// They go with their rank.
  std::deque<std::weak_ptr<Ticket>> tickets;
};

using MailBoard = std::map<std::string, Channel>;

/// Finds a sender for each of a rank's receives from any source. The data go as any other's.
class MailDesk {
 public:
  MailDesk(detail::RankContext& context, MailBoard& board) : context_(&context), board_(&board) {}

  /// False if the request is for another desk.
  bool serve(const Request& request, Message& reply);

 private:
  void post_receive(Channel& channel, const Json& sender, Message& reply);
  std::optional<int> await_send(const Request& request);

  detail::RankContext* context_;
  MailBoard* board_;
  std::map<std::int64_t, std::shared_ptr<Ticket>> tickets_;
  std::int64_t tickets_made_ = 0;
};

}  // namespace ranksim::python
