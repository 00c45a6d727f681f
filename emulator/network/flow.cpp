#include "emulator/network/flow.hpp"

#include <algorithm>
#include <cstring>

#include "core/support/assert.hpp"

namespace ranksim::emulator {
namespace {

/// Linux sends data held back by MSG_MORE after this long anyway.
constexpr Duration cork_time = std::chrono::milliseconds(200);

}  // namespace

Flow::Flow(Network& network, Receiver& receiver)
    : network_(&network),
      receiver_(&receiver),
      transmit_task_(network.scheduler(), Callback::to<&Flow::transmit>(this)),
      deliver_task_(network.scheduler(), Callback::to<&Flow::deliver>(this)),
      runner_(network.priorities(), deliver_task_) {}

void Flow::route(Node& from, int to_host, Node* to) {
  from_ = &from;
  to_host_ = to_host;
  to_ = to;
}

std::size_t Flow::write(const std::byte* data, std::size_t size, bool more, bool is_bulk) {
  const auto capacity = static_cast<std::size_t>(network_->cluster().socket_buffer);
  if (buffered_ >= capacity) return 0;
  std::size_t taken = std::min(size, capacity - buffered_);
  if (runner_.parts_here(last_arrival_)) last_arrival_ = detail::after(last_arrival_, Duration(1));

  if (is_bulk) {
    // A blank goes as one segment, but for its last bufferful. Holding that back makes the writer
    // finish when it would have with real bytes.
    taken = std::max(taken, size - std::min(size, capacity));
    unsent_.push(Segment::make(Segment::Kind::blank, nullptr, taken));
  } else {
    for (std::size_t done = 0; done < taken; done += packet_bytes_max) {
      const std::size_t bytes = std::min(packet_bytes_max, taken - done);
      unsent_.push(data == nullptr ? Segment::make(Segment::Kind::blank, nullptr, bytes)
                                   : Segment::make(Segment::Kind::data, data + done, bytes));
    }
  }
  RANKSIM_ASSERT(taken <= size);
  buffered_ += taken;

  corked_ += taken;
  if (!more || corked_ >= packet_bytes_max || buffered_ >= capacity) {
    transmit();
  } else if (!transmit_task_.is_scheduled()) {
    transmit_task_.run_at(detail::after(network_->now(), cork_time));
  }
  return taken;
}

void Flow::signal(Segment::Kind kind) {
  RANKSIM_ASSERT(kind != Segment::Kind::data && kind != Segment::Kind::blank);
  unsent_.push(Segment::make(kind));
  transmit();
}

void Flow::answer(Segment::Kind kind, const Flow& asking) {
  unsent_.push(Segment::make(kind));
  const Duration now = network_->now();
  transmit_as_at(network_->is_any_catching_up() ? std::min(asking.last_arrival_, now) : now);
}

void Flow::transmit_as_at(Duration time) {
  corked_ = 0;
  // The cork's timer costs least to cancel before another is set.
  if (transmit_task_.is_timed()) transmit_task_.cancel();
  if (!unsent_.empty() && network_->now() >= next_departure_) {
    RANKSIM_ASSERT(from_ != nullptr);
    SegmentQueue packet;
    std::size_t bytes = 0;
    while (!unsent_.empty() && bytes < packet_bytes_max) {
      bytes += unsent_.front().size;
      packet.push(unsent_.pop());
    }
    RANKSIM_ASSERT(bytes == 0 || to_ != nullptr);
    const bool takes_its_turn = bytes > 0 && time == network_->now();
    const auto size = static_cast<std::int64_t>(bytes);
    const Duration departure =
        takes_its_turn
            ? network_->transmit(*from_, *to_, size)
            : time + wire_time(size, network_->link_between(from_->host, to_host_).bandwidth);
    next_departure_ = std::max(departure, network_->now());
    // Jitter never reorders a stream.
    last_arrival_ =
        std::max(last_arrival_, network_->draw_arrival(*from_, to_host_, to_, departure));
    RANKSIM_ASSERT(last_arrival_ >= departure);
    if (in_flight_.empty()) {
      deliver_task_.set_leads(&packet.front(), reader_);
      deliver_task_.run_at(last_arrival_);
    }
    while (!packet.empty()) {
      packet.front().arrival = last_arrival_;
      in_flight_.push(packet.pop());
    }
  }
  unsent_.empty() ? transmit_task_.cancel() : transmit_task_.run_at(next_departure_);
}

void Flow::deliver() {
  // TCP keeps sending what a cut has lost, so it all comes once that has healed.
  if (network_->conditions().has_cuts()) {
    if (const Duration passage = receiver_->next_passage(); passage > network_->now()) {
      deliver_task_.run_at(passage);
      return;
    }
  }
  if (to_ != nullptr && runner_.must_wait(from_->rank, to_->rank)) return;
  const auto is_due = [this] {
    return !in_flight_.empty() && in_flight_.front().arrival <= network_->now();
  };
  while (is_due()) {
    if (to_ != nullptr) network_->bring_forward(*to_, in_flight_.front().arrival);
    if (!in_flight_.front().is_payload()) {
      receiver_->on_arrival(in_flight_.pop()->kind);
      continue;
    }
    RANKSIM_ASSERT(to_ != nullptr);
    std::size_t bytes = 0;
    while (is_due() && in_flight_.front().is_payload()) {
      network_->bring_forward(*to_, in_flight_.front().arrival);
      bytes += in_flight_.front().size;
      arrived_.push(in_flight_.pop());
    }
    network_->emit(to_->rank, detail::PacketArrived{from_->rank, static_cast<std::int64_t>(bytes)});
    receiver_->on_arrival(Segment::Kind::data);
  }
  if (!in_flight_.empty()) deliver_task_.run_at(in_flight_.front().arrival);
}

std::size_t Flow::read(std::byte* data, std::size_t size) {
  std::size_t done = 0;
  while (done < size && !arrived_.empty()) {
    const Segment& segment = arrived_.front();
    RANKSIM_ASSERT(segment.is_payload() && front_read_ <= segment.size);
    const std::size_t piece = std::min(size - done, segment.size - front_read_);
    if (data != nullptr && segment.kind == Segment::Kind::data) {
      std::memcpy(data + done, segment.bytes() + front_read_, piece);
    } else if (data != nullptr) {
      std::memset(data + done, 0, piece);
    }
    done += piece;
    front_read_ += piece;
    if (front_read_ == segment.size) {
      arrived_.pop();
      front_read_ = 0;
    }
  }
  RANKSIM_ASSERT(done <= size && done <= buffered_);
  buffered_ -= done;
  return done;
}

void Flow::discard_unread() {
  arrived_.clear();
  front_read_ = 0;
}

}  // namespace ranksim::emulator
