#include "tests/fuzz/memory_sockets.hpp"

#include <algorithm>
#include <utility>

namespace ranksim::fuzz {
namespace {

class MemorySocket final : public detail::RawSocket {
 public:
  MemorySocket(Wire& wire, int rank, std::optional<Random> chopper)
      : wire_(&wire), rank_(rank), chopper_(chopper) {}
  MemorySocket(const MemorySocket&) = delete;
  MemorySocket& operator=(const MemorySocket&) = delete;
  ~MemorySocket() override { wire_->has_hung_up = true; }

  IoResult read(std::byte* data, std::size_t size) override {
    std::string& unread = wire_->unread;
    if (unread.empty()) return {wire_->is_shut ? IoStatus::closed : IoStatus::would_block};
    const IoResult result = move_some_of(std::min(size, unread.size()));
    unread.erase(0, unread.copy(reinterpret_cast<char*>(data), result.bytes));
    return result;
  }

  IoResult write(const std::byte* data, std::size_t size, bool) override {
    const IoResult result = move_some_of(size);
    wire_->received.append(reinterpret_cast<const char*>(data), result.bytes);
    return result;
  }

  bool yield() override {
    wire_->owes_a_call |= chopper_.has_value();
    return chopper_.has_value();
  }

  detail::ConnectState connect_state() const override { return detail::ConnectState::connected; }
  void shutdown_write() override {}
  void reset_on_close() override {}
  Address local_address() const override { return {}; }
  Address peer_address() const override { return {}; }
  int peer_rank() const override { return rank_; }
  void watch(detail::Callback on_change) override { wire_->on_change = on_change; }

 private:
  IoResult move_some_of(std::size_t bytes) {
    if (chopper_) bytes = std::min(bytes, chopper_->below(12 + (bytes / 8)));
    wire_->owes_a_call |= bytes == 0;
    return {bytes == 0 ? IoStatus::would_block : IoStatus::ok, bytes};
  }

  Wire* wire_;
  int rank_;
  std::optional<Random> chopper_;
};

}  // namespace

void Wire::send(std::string_view bytes) {
  unread += bytes;
  owes_a_call |= !bytes.empty() || is_shut;
  while (!has_hung_up && std::exchange(owes_a_call, false)) on_change();
}

void MemoryListener::connect(Wire& wire, int rank) {
  if (chopper_) chopper_->next();
  waiting_ = std::make_unique<MemorySocket>(wire, rank, chopper_);
  on_connection_();
}

}  // namespace ranksim::fuzz
