#pragma once

#include <optional>

#include "core/platform/platform.hpp"

namespace ranksim::fuzz {

/// A connection within this process, as its client sees it.
struct Wire {
  /// Has the server called back for as long as it has anything to do.
  void send(std::string_view bytes);

  std::string unread{};
  std::string received{};
  bool has_hung_up = false;
  bool is_shut = false;
  bool owes_a_call = false;
  detail::Callback on_change{};
};

/// With a `chopper`, its sockets move a few bytes at a time, and often would block.
class MemoryListener final : public detail::RawListener {
 public:
  explicit MemoryListener(std::optional<Random> chopper) : chopper_(chopper) {}

  /// The wire must outlive the server.
  void connect(Wire& wire, int rank);

  std::unique_ptr<detail::RawSocket> accept() override { return std::move(waiting_); }
  Address address() const override { return {"memory", 1}; }
  void watch(detail::Callback on_connection) override { on_connection_ = on_connection; }

 private:
  std::optional<Random> chopper_;
  std::unique_ptr<detail::RawSocket> waiting_;
  detail::Callback on_connection_;
};

}  // namespace ranksim::fuzz
