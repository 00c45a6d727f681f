#pragma once

#include <optional>
#include <vector>

#include "core/engine/address_book.hpp"
#include "core/net/buffered_socket.hpp"
#include "core/store/protocol.hpp"
#include "core/support/pooled_containers.hpp"

namespace ranksim::detail {

/// The ranks' addresses, kept in the launcher's store. Each rank publishes its own.
class Directory final : public AddressBook, public Pooled {
 public:
  /// For how long it dials a store that it has lost, before it gives up.
  static constexpr Duration patience = std::chrono::minutes(5);
  /// For how long it waits for several addresses, before it looks which of them have come.
  static constexpr Duration first_pause = std::chrono::milliseconds(1);

  struct Entry {
    /// The store outlives a restart, and with it the last attempt's addresses.
    std::string key_prefix;
    int rank;
    Address address;
  };

  /// `store` has shaken hands.
  Directory(Platform& platform, std::unique_ptr<RawSocket> store, Entry own);
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() override = default;

  void watch(Callback on_news) override { on_news_ = on_news; }
  std::optional<Address> find(int rank) override;
  std::vector<int> take_found() override { return std::exchange(found_, {}); }
  const Failure* failure() const override { return failure_ ? &*failure_ : nullptr; }

 private:
  /// Replies carry no request id, so one request is under way at a time.
  enum class Request { none, get, wait, cancel };

  std::string key_of(int rank) const;
  void publish();
  void on_change();
  bool back_off(Duration pause_min);
  void plan_redial();
  void redial();
  void on_timer();
  void ask_next();
  void send_query(store::Query query, Request request);
  void take_replies();
  void take_addresses(std::string_view& wire);

  Platform* platform_;
  Entry own_;
  Address server_;
  std::optional<BufferedSocket> store_;  // Nothing between a loss and the next try.
  Callback on_news_;
  pooled::Map<int, std::optional<Address>> addresses_;
  pooled::Set<int> missing_;
  /// Whether a GET may find something that the last did not.
  bool is_worth_getting_ = false;
  Request request_ = Request::none;
  pooled::Vector<int> asked_;
  std::size_t answered_ = 0;
  /// For redialling, or for looking again while a WAIT may be stuck on a dead rank.
  std::unique_ptr<Timer> timer_;
  Duration time_in_vain_{};
  bool is_redialling_ = false;
  std::vector<int> found_;
  std::optional<Failure> failure_;
};

}  // namespace ranksim::detail
