#pragma once

#include <array>
#include <compare>
#include <memory>
#include <optional>
#include <vector>

#include "core/algorithms/steps.hpp"
#include "core/model/event.hpp"
#include "core/model/failure.hpp"
#include "core/platform/fault_hooks.hpp"
#include "core/platform/platform.hpp"
#include "core/support/pooled_containers.hpp"

namespace ranksim::detail {

/// Names a connection to the rank that accepts it. It is the first thing that the dialler sends.
struct Hello {
  friend auto operator<=>(const Hello&, const Hello&) = default;

  GroupId group = 0;
  std::int32_t dialler = 0;  ///< A world rank.
  /// The rank that was dialled. It may have ended, and another may have its port by now.
  std::int32_t dialled = 0;
  std::uint64_t lane = 0;
};

/// One lane of one group between this rank and a peer: a connection, and the transfers queued on
/// it. Nothing else shares the connection, so one group never holds up another.
class PeerLink {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// The link is worth pumping. The owner may destroy it.
    virtual void on_link_change(PeerLink& link) = 0;
  };

  /// What precedes the bytes of each transfer.
  static constexpr std::int64_t header_bytes = 16;

  /// `rank` and `peer` are world ranks. The lower of the two dials. `faults` may be null.
  PeerLink(Owner& owner, GroupId group, int rank, int peer, Lane lane, FaultHooks* faults);
  PeerLink(const PeerLink&) = delete;
  PeerLink& operator=(const PeerLink&) = delete;
  ~PeerLink() = default;

  int peer() const { return peer_; }
  bool dials() const { return hello_.dialler != peer_; }
  const Hello& hello() const { return hello_; }
  bool is_attached() const { return socket_ != nullptr; }

  void attach(std::unique_ptr<RawSocket> socket);
  /// For a connection that both ends know already.
  void attach_greeted(std::unique_ptr<RawSocket> socket) {
    hello_done_ = sizeof hello_;
    attach(std::move(socket));
  }
  void fail(Failure failure);
  void notify() { owner_->on_link_change(*this); }
  void reset_on_close();

  void post(const Step& step);
  /// Moves what bytes it can, and returns how many transfers that finished.
  int pump();
  bool is_busy() const { return !sends_.empty() || !receives_.empty(); }
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  /// Precedes each payload, so that ranks in different calls get an error and never wrong data.
  struct Header {
    friend bool operator==(const Header&, const Header&) = default;

    std::uint64_t bytes = 0;
    std::uint64_t signature = 0;
  };

  static_assert(sizeof(Header) == header_bytes);

  struct Transfer {
    Header header;
    std::byte* data;
    const Call* call;
    Intake intake;
  };

  /// The transfers one way, and how far the first has come.
  struct Queue {
    bool empty() const { return finished == transfers.size(); }
    Transfer& front() { return transfers[finished]; }
    void pop();

    pooled::Vector<Transfer> transfers;
    std::size_t finished = 0;
    std::size_t header_done = 0;
    std::size_t payload_done = 0;
  };

  // Each is true once `done` has reached `size`.
  bool write(const void* data, std::size_t size, std::size_t& done, bool more);
  bool read(void* data, std::size_t size, std::size_t& done);
  bool succeeded(IoStatus status);

  bool is_connected();
  int rank() const { return dials() ? hello_.dialler : hello_.dialled; }
  void tamper_with_front();
  bool send_front_up_to(std::size_t bytes);
  bool send_front();
  bool receive_front();
  bool reduce_front();

  Owner* owner_;
  int peer_;
  Hello hello_;
  std::size_t hello_done_;
  std::unique_ptr<RawSocket> socket_;
  Queue sends_;
  Queue receives_;
  Header arriving_;
  /// The last bytes that a reducing receive has read, if they may be only part of an element.
  std::array<std::byte, sizeof(double)> leftover_{};
  FaultHooks* faults_;
  /// What faults do to the first send, once they have been asked.
  std::optional<Tampering> tampering_;
  /// Sent in place of that send's own bytes, which a flipped bit on the wire leaves as they are.
  std::vector<std::byte> damaged_;
  std::optional<Failure> failure_;
};

}  // namespace ranksim::detail
