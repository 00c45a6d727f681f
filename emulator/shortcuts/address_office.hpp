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

  /// The rank's port is picked only once it matters. `listen` must then call `set_port`.
  void publish(int rank, Callback listen);
  void set_port(int rank, int port) { desk_of(rank).port = port; }
  /// The rank listens no more.
  void withdraw(int rank) { desk_of(rank).listen = {}; }
  int port_of(int rank);

  /// For a program that is about to listen, and may meet any of the ranks' ports.
  void pick_all_ports();

  Duration published(int rank) { return desk_of(rank).published; }

  /// When a rank that asks at `time` knows the address of `peer`, which must have been published.
  /// If it asks for others at that moment too, the last of those is published at `others`.
  Duration look_up(int rank, int peer, Duration time, std::optional<Duration> others = {});

  /// It must not outlive the office.
  std::unique_ptr<detail::AddressBook> open_book(int rank);

 private:
  class Book;

  /// One rank's dealings with the store.
  struct Desk {
    int port = 0;
    Callback listen{};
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
  Duration draw_trips(int rank, int trips) const;

  Network* network_;
  detail::pooled::Vector<Desk> desks_;
  bool picks_ports_at_once_ = false;
  detail::pooled::Map<int, Book*> books_;
  /// By a peer that has yet to publish its address.
  detail::pooled::Multimap<int, Question> unanswered_;
};

}  // namespace ranksim::emulator
