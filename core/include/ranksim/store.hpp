#pragma once

#include <cstdint>
#include <optional>
#include <ranksim/call_options.hpp>
#include <ranksim/net.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ranksim {

namespace detail {
struct StoreState;
struct StoreServerState;
}  // namespace detail

/// A handle to a key-value store, with the methods of c10d's Store. Keys and values hold any bytes.
/// A wait that runs out is a StoreTimeoutError, after which the store is still usable; a lost
/// connection is a NetworkError, and final.
class Store {
 public:
  using Keys = std::vector<std::string>;

  Store() = default;

  /// The same store, with `prefix` and a slash before every key: c10d's PrefixStore.
  Store with_prefix(std::string_view prefix, Site site = Site::here()) const;

  /// The default for every call on this connection. Zero means none, as in c10d.
  void set_timeout(Duration timeout, Site site = Site::here()) const;
  Duration timeout(Site site = Site::here()) const;

  // Writes are not acknowledged: another rank may not see one until this rank's next reply.
  void set(std::string_view key, std::string_view value, CallOptions options = {}) const;
  void append(std::string_view key, std::string_view value, CallOptions options = {}) const;
  void multi_set(const Keys& keys, const std::vector<std::string>& values,
                 CallOptions options = {}) const;

  // These wait for their keys.
  std::string get(std::string_view key, CallOptions options = {}) const;
  std::vector<std::string> multi_get(const Keys& keys, CallOptions options = {}) const;
  void wait(const Keys& keys, CallOptions options = {}) const;

  /// Returns the value now held. An absent key is created only if `expected` is empty; otherwise
  /// the result is `expected`, as in c10d.
  std::string compare_set(std::string_view key, std::string_view expected, std::string_view desired,
                          CallOptions options = {}) const;
  /// Returns the new value of a decimal counter, which starts at 0.
  std::int64_t add(std::string_view key, std::int64_t amount, CallOptions options = {}) const;
  /// Whether all keys are present, without waiting.
  bool check(const Keys& keys, CallOptions options = {}) const;
  bool delete_key(std::string_view key, CallOptions options = {}) const;
  /// Counts every key of the server, under any prefix.
  std::int64_t num_keys(CallOptions options = {}) const;
  /// The keys under this handle's prefix, without it.
  Keys list_keys(CallOptions options = {}) const;

  void queue_push(std::string_view key, std::string_view value, CallOptions options = {}) const;
  /// Without `block`, an empty queue is a QueueEmptyError.
  std::string queue_pop(std::string_view key, bool block = true, CallOptions options = {}) const;
  std::int64_t queue_len(std::string_view key, CallOptions options = {}) const;

  /// Waits until `size` callers have come. A key serves once: its counter is never reset.
  void barrier(std::string_view key, std::int64_t size, CallOptions options = {}) const;
  /// A round trip, after which the server has applied this connection's earlier writes.
  void ping(CallOptions options = {}) const;

 private:
  friend struct detail::Access;
  detail::Ref<detail::StoreState> state_;
};

struct StoreClientOptions {
  /// For connecting, and then for each call. Unset: the run's timeout.
  std::optional<Duration> timeout{};
  /// Adds 1 to the counter that a hosting process waits on, as c10d does when given a world size.
  bool count_as_worker = false;
  Site site = Site::here();
};

/// The calling rank's connection to a server that speaks PyTorch's TCPStore protocol.
class StoreClient : public Store {
 public:
  /// Retries with backoff until the timeout, since the server may not be up yet.
  explicit StoreClient(const Address& server, StoreClientOptions options = {});
};

struct StoreServerOptions {
  int port = 0;  ///< 0 picks a free one.
  int backlog = 4096;
  Site site = Site::here();
};

/// A handle to a TCPStore server in the calling rank's process. It serves in the background until
/// its last handle goes or the rank ends.
class StoreServer {
 public:
  explicit StoreServer(StoreServerOptions options = {});

  Address address(Site site = Site::here()) const;
  /// Waits until `count` clients have connected with `count_as_worker`.
  void wait_for_workers(std::int64_t count, CallOptions options = {}) const;

 private:
  detail::Ref<detail::StoreServerState> state_;
};

}  // namespace ranksim
