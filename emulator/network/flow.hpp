#pragma once

#include "emulator/network/network.hpp"
#include "emulator/network/segment.hpp"

namespace ranksim::emulator {

/// One direction of a TCP connection. Segments wait their turn on the links, cross them in order,
/// and wait to be read. All three stages count against one buffer, which gives back-pressure.
class Flow {
 public:
  class Receiver {
   public:
    virtual ~Receiver() = default;
    /// Data has become readable, or a signal has come.
    virtual void on_arrival(Segment::Kind kind) = 0;
    /// When segments can next reach it: now, unless the network is cut.
    virtual Duration next_passage() const = 0;
  };

  Flow(Network& network, Receiver& receiver);
  /// `to` may be null until the first payload, for as long as only its host is known.
  void route(Node& from, int to_host, Node* to);

  /// Takes as much as there is room for, and returns how much. Null `data` sends blanks, which
  /// with `is_bulk` are not cut into packets.
  std::size_t write(const std::byte* data, std::size_t size, bool more, bool is_bulk);
  void signal(Segment::Kind kind);
  /// The same, from a kernel that answers what has just come by `asking`.
  void answer(Segment::Kind kind, const Flow& asking);
  /// What its reader will touch when data comes, for prefetching.
  void set_reader(const void* reader) { reader_ = reader; }
  void discard_unsent() { unsent_.clear(); }
  void discard_in_flight() { in_flight_.clear(); }

  /// Returns how much was there. A blank reads as zeros, and null `data` skips.
  std::size_t read(std::byte* data, std::size_t size);
  bool has_unread() const { return !arrived_.empty(); }
  void discard_unread();

 private:
  void transmit() {
    transmit_as_at(from_ == nullptr ? network_->now() : network_->time_at(*from_));
  }
  void transmit_as_at(Duration time);
  void deliver();

  Network* network_;
  Receiver* receiver_;
  const void* reader_ = nullptr;
  Node* from_ = nullptr;
  Node* to_ = nullptr;
  int to_host_ = 0;

  SegmentQueue unsent_;
  SegmentQueue in_flight_;
  SegmentQueue arrived_;
  std::size_t front_read_ = 0;
  std::size_t buffered_ = 0;
  std::size_t corked_ = 0;
  /// When the last packet will have left. One at a time lets other flows take turns on the links.
  Duration next_departure_{};
  Duration last_arrival_{};
  Task transmit_task_;
  Task deliver_task_;
  Runner runner_;
};

}  // namespace ranksim::emulator
