#include "python/bridge/mail_desk.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/support/text.hpp"

namespace ranksim::python {
namespace {

/// Whether a receive from any source has taken it.
bool post_send(Channel& channel, int sender) {
  if (const auto named = channel.receives.find(sender); named != channel.receives.end()) {
    if (--named->second == 0) channel.receives.erase(named);
    return false;
  }
  while (!channel.tickets.empty()) {
    const std::shared_ptr<Ticket> ticket = channel.tickets.front().lock();
    channel.tickets.pop_front();
    if (!ticket) continue;
    ticket->sender = sender;
    ticket->receiver->wake();
    return true;
  }
  channel.sends.push_back(sender);
  return false;
}

}  // namespace

void MailDesk::post_receive(Channel& channel, const Json& sender, Message& reply) {
  const auto send = sender.is_null() ? channel.sends.begin()
                                     : std::ranges::find(channel.sends, sender.get<int>());
  reply.fields["sender"] = nullptr;
  if (send != channel.sends.end()) {
    reply.fields["sender"] = *send;
    channel.sends.erase(send);
  } else if (!sender.is_null()) {
    ++channel.receives[sender];
  } else {
    reply.fields["ticket"] = ++tickets_made_;
    channel.tickets.push_back(tickets_[tickets_made_] = std::make_shared<Ticket>(Ticket{context_}));
  }
}

std::optional<int> MailDesk::await_send(const Request& request) {
  constexpr Duration look_time = std::chrono::milliseconds(1);
  const std::int64_t number = request.number("ticket");
  const Ticket& ticket = *tickets_.at(number);
  const auto& [timeout, site] = request.options;
  if (!ticket.sender && !timeout) context_->pause_for(look_time, site);
  if (!ticket.sender && timeout) {
    const Duration deadline = context_->deadline_in(*timeout);
    const detail::WaitScope wait(*context_, {.reason = detail::WaitBegan::Reason::socket,
                                             .site = site,
                                             .deadline = deadline,
                                             .what = "for a send from any rank"});
    if (!context_->park_until(deadline, [&] { return ticket.sender.has_value(); })) {
      throw TimeoutError("recv: timed out after " + detail::format_duration(*timeout) +
                             ", waiting for a send from any rank",
                         site);
    }
  }
  const std::optional<int> sender = ticket.sender;
  if (sender) tickets_.erase(number);
  return sender;
}

bool MailDesk::serve(const Request& request, Message& reply) {
  if (request.op == "await_send") {
    const std::optional<int> sender = await_send(request);
    reply.fields["sender"] = sender ? Json(*sender) : Json();
    return true;
  }
  if (request.op != "post_send" && request.op != "post_recv") return false;
  Channel& channel = (*board_)[request.text("channel")];
  if (request.op == "post_send") {
    reply.fields["is_awaited"] = post_send(channel, request["sender"]);
  } else {
    post_receive(channel, request["sender"], reply);
  }
  if (channel.sends.empty() && channel.receives.empty() && channel.tickets.empty())
    board_->erase(request.text("channel"));
  return true;
}

}  // namespace ranksim::python
