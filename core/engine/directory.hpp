#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/events/failure.hpp"
#include "core/net/buffered_socket.hpp"
#include "core/store/protocol.hpp"

namespace ranksim::detail {

/// The ranks' addresses, kept in the launcher's store. Each rank publishes its own, and looks up
/// only the peers that it dials, without blocking.
class Directory {
 public:
  /// `store` has shaken hands. `on_news` is called when addresses have come, or the store is lost.
  Directory(std::unique_ptr<RawSocket> store, int rank, const Address& address, Callback on_news);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() = default;

  /// Null until the address is known. The first such call asks the store.
  const Address* find(int rank);
  /// The ranks whose addresses have come since the last call.
  std::vector<int> take_found() { return std::exchange(found_, {}); }
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  void on_change();
  void ask_next();
  void send_query(store::Query query);
  void take_replies();

  BufferedSocket store_;
  Callback on_news_;
  std::map<int, std::optional<Address>> addresses_;
  // Replies carry no request id, and a GET would overtake a WAIT, so there is one lookup at a
  // time. It covers all the ranks that were wanted when it began.
  std::vector<int> wanted_;
  std::vector<int> asked_;
  bool keys_exist_ = false;
  std::size_t answered_ = 0;
  std::vector<int> found_;
  std::optional<Failure> failure_;
};

}  // namespace ranksim::detail
