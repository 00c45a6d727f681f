#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/store/request_parser.hpp"
#include "core/support/pooled_containers.hpp"

namespace ranksim::detail::store {

using ClientId = std::uint64_t;

/// What each query means: the server without its sockets. It follows PyTorch's libuv server,
/// quirks included, since a program that passes here must meet no surprise there.
class Database {
 public:
  /// Appends the reply, if the query has one now. False if the client must be hung up on.
  bool execute(ClientId client, const Request& request, std::string& reply);

  /// Appends the values of the first keys: all, unless that takes more than the largest that a
  /// client may set. Returns the keys that are left.
  std::span<const std::string> get_some(std::span<const std::string> keys,
                                        std::string& reply) const;

  /// The clients whose WAIT or BARRIER has ended since the last call, in order. Each is owed
  /// `keys_ready`.
  std::vector<ClientId> take_released() { return std::exchange(released_, {}); }

  void cancel_waits(ClientId client);

  /// Null if the key is absent.
  const std::string* find(const std::string& key) const;
  /// 0 if the key is absent; nothing if its value is not a number.
  std::optional<std::int64_t> counter(const std::string& key) const;
  /// Of values, in order.
  std::vector<std::string> keys() const;
  const std::map<std::string, std::deque<std::string>>& queues() const { return queues_; }

 private:
  using WaitId = std::uint64_t;
  struct Wait {
    ClientId client;
    pooled::Set<std::string> missing;
    std::size_t bytes;
  };

  bool has(const std::string& key) const { return values_.contains(key) || queues_.contains(key); }
  const std::string& value_or_empty(const std::string& key) const;
  std::optional<std::int64_t> add(const std::string& key, std::int64_t amount);
  void compare_set(const Request& request, std::string& reply);
  void queue_pop(const std::string& key, std::string& reply);
  bool barrier(ClientId client, const Request& request);
  bool wait(ClientId client, pooled::Set<std::string> missing);
  void end_wait(WaitId id);
  void wake(const std::string& key, std::size_t waiters_max = SIZE_MAX);
  void stop_watching(const std::string& key, WaitId id);

  // No hash order may reach a reply.
  pooled::HashMap<std::string, std::string> values_;
  std::map<std::string, std::deque<std::string>> queues_;  // Never holds an empty queue.
  pooled::Map<WaitId, Wait> waits_;
  pooled::HashMap<std::string, pooled::Set<WaitId>> waits_by_key_;  // Oldest first.
  pooled::Set<std::pair<ClientId, WaitId>> waits_by_client_;
  pooled::HashMap<ClientId, std::size_t> wait_bytes_by_client_;
  WaitId waits_begun_ = 0;
  std::vector<ClientId> released_;
};

}  // namespace ranksim::detail::store
