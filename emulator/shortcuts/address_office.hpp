#pragma once

#include "core/engine/address_book.hpp"
#include "core/support/pooled_containers.hpp"
#include "emulator/network/network.hpp"

namespace ranksim::emulator {

/// Stands for the launcher's store as the place where ranks publish their addresses and look them
/// up. It sends no packet, and takes the time that the packets would.
class AddressOffice {
 public:
  AddressOffice(Network& network, int ranks)
      : network_(&network), desks_(static_cast<std::size_t>(ranks)) {}

  /// How long the rank takes to connect to the store, and to shake hands with it.
  Duration draw_handshake(int rank) const { return draw_trips(rank, 4); }

  void publish(int rank, int port);
  int port_of(int rank) const { return desk_of(rank).port; }

  /// When a rank that asks at `time` knows the address of `peer`, which must have been published.
  Duration look_up(int rank, int peer, Duration time);

  /// It must not outlive the office.
  std::unique_ptr<detail::AddressBook> open_book(int rank);

 private:
  class Book;

  /// One rank's dealings with the store.
  struct Desk {
    int port = 0;
    Duration published = detail::never;
    /// Of its last request. One is under way at a time, and the next asks for all that is missing.
    Duration sent{};
    Duration answered{};
    /// The peers that it has asked for, ascending, and when it has each.
    detail::pooled::Vector<std::pair<int, Duration>> known{};
  };

  struct Question {
    int rank;
    Duration time;
  };

  Desk& desk_of(int rank) { return desks_[static_cast<std::size_t>(rank)]; }
  const Desk& desk_of(int rank) const { return desks_[static_cast<std::size_t>(rank)]; }
  Duration draw_trips(int rank, int trips) const;

  Network* network_;
  detail::pooled::Vector<Desk> desks_;
  detail::pooled::Map<int, Book*> books_;
  /// By a peer that has yet to publish its address.
  detail::pooled::Multimap<int, Question> unanswered_;
};

}  // namespace ranksim::emulator
