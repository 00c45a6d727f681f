#include "core/engine/peer_link.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/model/call.hpp"
#include "core/net/blocking.hpp"
#include "core/support/assert.hpp"

namespace ranksim::detail {

PeerLink::PeerLink(Owner& owner, GroupId group, int rank, int peer, Lane lane, FaultHooks* faults)
    : owner_(&owner),
      peer_(peer),
      hello_{group, std::min(rank, peer), std::max(rank, peer), static_cast<std::uint64_t>(lane)},
      hello_done_(dials() ? 0 : sizeof hello_),
      faults_(faults) {}

void PeerLink::fail(Failure failure) {
  failure_ = std::move(failure);
  failure_->peer = peer_;
}

void PeerLink::attach(std::unique_ptr<RawSocket> socket) {
  RANKSIM_ASSERT(socket_ == nullptr && socket != nullptr);
  socket_ = std::move(socket);
  socket_->watch(Callback::to<&PeerLink::notify>(this));
}

void PeerLink::reset_on_close() {
  if (socket_) socket_->reset_on_close();
}

void PeerLink::Queue::pop() {
  RANKSIM_ASSERT(finished < transfers.size());
  RANKSIM_ASSERT(header_done == sizeof(Header) && payload_done == front().header.bytes);
  header_done = payload_done = 0;
  if (++finished == transfers.size()) {
    transfers.clear();
    finished = 0;
  }
}

void PeerLink::post(const Step& step) {
  RANKSIM_ASSERT(step.kind == Step::Kind::send || step.kind == Step::Kind::receive);
  RANKSIM_ASSERT(step.bytes >= 0 && step.call != nullptr);
  Queue& queue = step.kind == Step::Kind::send ? sends_ : receives_;
  queue.transfers.push_back({{static_cast<std::uint64_t>(step.bytes), step.signature},
                             step.data,
                             step.call,
                             step.intake});
}

int PeerLink::pump() {
  if (failure_ || !socket_ || !is_connected()) return 0;
  int finished = 0;
  // Receives go first: where a peer found the calls to differ and hung up, this rank can tell too.
  for (; !receives_.empty() && receive_front(); ++finished) receives_.pop();
  for (; !failure_ && !sends_.empty() && send_front(); ++finished) sends_.pop();
  return finished;
}

bool PeerLink::is_connected() {
  if (hello_done_ == sizeof hello_) return true;
  const ConnectState state = socket_->connect_state();
  if (state == ConnectState::connected) {
    return write(&hello_, sizeof hello_, hello_done_, !sends_.empty());
  }
  if (state != ConnectState::connecting) {
    fail({ErrorKind::network,
          fmt::format("connecting to rank {} at {}: {}", peer_, socket_->peer_address().to_string(),
                      describe_failed(state))});
  }
  return false;
}

void PeerLink::tamper_with_front() {
  Transfer& transfer = sends_.front();
  const std::size_t bytes = transfer.header.bytes;
  const Call& call = *transfer.call;

  tampering_ = faults_->on_send({.has_tensor_data = call.has_data() && bytes > 0,
                                 .from = rank(),
                                 .to = peer_,
                                 .group = hello_.group,
                                 .call = &call,
                                 .bytes = bytes});
  if (const auto bit = tampering_->flipped_bit) {
    RANKSIM_ASSERT(transfer.data != nullptr && *bit / 8 < bytes);
    damaged_.assign(transfer.data, transfer.data + bytes);
    damaged_[*bit / 8] ^= std::byte{1} << (*bit % 8);
    transfer.data = damaged_.data();
  }
}

bool PeerLink::send_front_up_to(std::size_t bytes) {
  const Transfer& transfer = sends_.front();
  RANKSIM_ASSERT(bytes <= transfer.header.bytes);
  return write(&transfer.header, sizeof(Header), sends_.header_done, bytes > 0) &&
         write(transfer.data, bytes, sends_.payload_done, false);
}

bool PeerLink::send_front() {
  if (faults_ != nullptr && !tampering_) tamper_with_front();
  if (tampering_ && tampering_->interruption) {
    const std::size_t bytes = *tampering_->interruption;
    if (bytes > 0 && !send_front_up_to(bytes)) return false;
    tampering_->interruption.reset();
    faults_->in_call(rank(), sends_.front().call->ordinal);
  }
  if (!send_front_up_to(sends_.front().header.bytes)) return false;
  tampering_.reset();
  return true;
}

bool PeerLink::receive_front() {
  const Transfer& transfer = receives_.front();
  if (!read(&arriving_, sizeof(Header), receives_.header_done)) return false;
  if (arriving_ != transfer.header) {
    fail(
        {ErrorKind::backend, fmt::format("rank {} made a call that differs from this one", peer_)});
    return false;
  }
  if (transfer.intake.mode != Intake::Mode::store) return reduce_front();
  return read(transfer.data, transfer.header.bytes, receives_.payload_done);
}

bool PeerLink::reduce_front() {
  const Transfer& transfer = receives_.front();
  std::size_t& done = receives_.payload_done;
  RANKSIM_ASSERT(transfer.intake.reduction != nullptr && done <= transfer.header.bytes);
  alignas(64) std::array<std::byte, std::size_t{16} << 10U> window;
  bool is_flowing = true;
  while (is_flowing && done < transfer.header.bytes) {
    std::size_t filled = done % leftover_.size();
    const std::size_t first = done - filled;
    std::ranges::copy(leftover_, window.begin());
    is_flowing =
        read(window.data(), std::min(window.size(), transfer.header.bytes - first), filled);
    done = first + filled;
    const std::size_t whole = is_flowing ? filled : filled - (filled % leftover_.size());
    std::copy_n(window.data() + whole, filled - whole, leftover_.begin());
    if (whole > 0) transfer.intake.take(transfer.data + first, {window.data(), whole});
  }
  return is_flowing;
}

bool PeerLink::write(const void* data, std::size_t size, std::size_t& done, bool more) {
  while (done < size) {
    const auto* const rest = data == nullptr ? nullptr : static_cast<const std::byte*>(data) + done;
    const IoResult result = data == nullptr && !sends_.front().call->meta
                                ? socket_->write_filler(size - done)
                                : socket_->write(rest, size - done, more);
    RANKSIM_ASSERT(result.bytes <= size - done);
    if (!succeeded(result.status)) return false;
    done += result.bytes;
  }
  return true;
}

bool PeerLink::read(void* data, std::size_t size, std::size_t& done) {
  while (done < size) {
    auto* const rest = data == nullptr ? nullptr : static_cast<std::byte*>(data) + done;
    const IoResult result = socket_->read(rest, size - done);
    RANKSIM_ASSERT(result.bytes <= size - done);
    if (!succeeded(result.status)) return false;
    done += result.bytes;
  }
  return true;
}

bool PeerLink::succeeded(IoStatus status) {
  if (status == IoStatus::closed || status == IoStatus::reset) {
    fail({ErrorKind::network, fmt::format("rank {} {} the connection", peer_,
                                          status == IoStatus::closed ? "closed" : "reset")});
  }
  return status == IoStatus::ok;
}

}  // namespace ranksim::detail
