#include "core/engine/connector.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"

namespace ranksim::detail {

Connector::Connector(Platform& platform, int rank, std::unique_ptr<RawListener> listener,
                     std::unique_ptr<AddressBook> addresses)
    : platform_(&platform),
      rank_(rank),
      listener_(std::move(listener)),
      addresses_(std::move(addresses)) {
  addresses_->watch(Callback::to<&Connector::dial_waiting_links>(this));
  listener_->watch(Callback::to<&Connector::accept_connections>(this));
}

void Connector::connect(PeerLink& link) {
  RANKSIM_ASSERT(!link.is_attached() && link.peer() != rank_);
  if (link.dials()) {
    if (!try_dial(link)) awaiting_address_.emplace(link.peer(), &link);
  } else if (auto early = unclaimed_.extract(link.hello())) {
    link.attach(std::move(early.mapped()));
  } else {
    awaiting_dialler_.emplace(link.hello(), &link);
  }
}

void Connector::forget(const PeerLink& link) {
  if (link.is_attached()) return;
  if (!link.dials()) {
    awaiting_dialler_.erase(link.hello());
    return;
  }
  const auto [first, last] = awaiting_address_.equal_range(link.peer());
  const auto entry =
      std::find_if(first, last, [&](const auto& each) { return each.second == &link; });
  if (entry != last) awaiting_address_.erase(entry);
}

void Connector::turn_away(GroupId group) {
  failed_groups_.insert(group);
  auto entry = unclaimed_.lower_bound({.group = group});
  while (entry != unclaimed_.end() && entry->first.group == group) {
    entry->second->reset_on_close();
    entry = unclaimed_.erase(entry);
  }
}

bool Connector::try_dial(PeerLink& link) {
  RANKSIM_ASSERT(link.dials() && !link.is_attached());
  if (const std::optional<Address> address = addresses_->find(link.peer())) {
    try {
      link.attach(platform_->connect(*address));
    } catch (const NetworkError&) {
      link.fail(Failure::current());
    }
  } else if (const Failure* const failure = addresses_->failure()) {
    link.fail(*failure);
  } else {
    return false;
  }
  return true;
}

void Connector::dial_waiting_links() {
  // A notification may destroy any number of links, so no iterator is kept across one.
  const auto dial = [this](auto entry) {
    PeerLink& link = *entry->second;
    awaiting_address_.erase(entry);
    try_dial(link);
    link.notify();
  };
  for (const int rank : addresses_->take_found()) {
    while (awaiting_address_.contains(rank)) dial(awaiting_address_.lower_bound(rank));
  }
  while (addresses_->failure() != nullptr && !awaiting_address_.empty())
    dial(awaiting_address_.begin());
}

void Connector::accept_connections() {
  while (auto socket = listener_->accept()) {
    Greeting& greeting = greetings_.emplace_front();
    greeting.board = this;
    greeting.position = greetings_.begin();
    greeting.socket = std::move(socket);
    greeting.socket->watch(Callback::to<&Greeting::on_change>(&greeting));
    read_hello(greeting);
  }
}

void Connector::read_hello(Greeting& greeting) {
  IoStatus status = IoStatus::ok;
  while (status == IoStatus::ok && greeting.received < sizeof(Hello)) {
    const IoResult result =
        greeting.socket->read(reinterpret_cast<std::byte*>(&greeting.hello) + greeting.received,
                              sizeof(Hello) - greeting.received);
    status = result.status;
    greeting.received += result.bytes;
  }
  RANKSIM_ASSERT(greeting.received <= sizeof(Hello));
  if (status == IoStatus::would_block) return;

  const Hello hello = greeting.hello;
  std::unique_ptr<RawSocket> socket = std::move(greeting.socket);
  socket->watch({});
  greetings_.erase(greeting.position);

  if (status != IoStatus::ok || hello.dialled != rank_ || failed_groups_.contains(hello.group)) {
    socket->reset_on_close();
  } else if (const auto waiting = awaiting_dialler_.extract(hello)) {
    RANKSIM_ASSERT(!waiting.mapped()->dials());
    waiting.mapped()->attach(std::move(socket));
    waiting.mapped()->notify();
  } else {
    unclaimed_.try_emplace(hello, std::move(socket));
  }
}

}  // namespace ranksim::detail
