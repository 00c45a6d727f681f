#pragma once

#include <memory>

#include "core/engine/address_book.hpp"
#include "core/engine/peer_link.hpp"
#include "core/support/pooled_containers.hpp"

namespace ranksim::detail {

/// Gives a rank's links their connections, when they are first used. All of the rank's groups
/// share it, and with it one listening port and one book of addresses.
class Connector {
 public:
  Connector(Platform& platform, int rank, std::unique_ptr<RawListener> listener,
            std::unique_ptr<AddressBook> addresses);

  /// Attaches or fails the link: at once if it can, and otherwise later, with a notification.
  void connect(PeerLink& link);
  /// Call before destroying a link.
  void forget(const PeerLink& link);
  /// Resets the group's connections that no link has claimed, and all that come later.
  void turn_away(GroupId group);

  /// It does so by itself for those that come once it exists.
  void accept_connections();

 private:
  /// A connection whose Hello has not all arrived.
  struct Greeting {
    void on_change() { board->read_hello(*this); }

    Connector* board = nullptr;
    pooled::List<Greeting>::iterator position;
    std::unique_ptr<RawSocket> socket;
    Hello hello;
    std::size_t received = 0;
  };

  bool try_dial(PeerLink& link);
  void dial_waiting_links();
  void read_hello(Greeting& greeting);

  Platform* platform_;
  int rank_;
  std::unique_ptr<RawListener> listener_;
  std::unique_ptr<AddressBook> addresses_;
  pooled::Multimap<int, PeerLink*> awaiting_address_;
  pooled::Map<Hello, PeerLink*> awaiting_dialler_;
  pooled::List<Greeting> greetings_;
  /// A peer may dial before this rank has reached the call, or even made the group.
  pooled::Map<Hello, std::unique_ptr<RawSocket>> unclaimed_;
  pooled::Set<GroupId> failed_groups_;
};

}  // namespace ranksim::detail
