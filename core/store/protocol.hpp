#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

// PyTorch's TCPStore protocol. A request is a query code and its fields, with no frame around it;
// integers are in host order, and a string follows its u64 length.
namespace ranksim::detail::store {

enum class Query : std::uint8_t {
  validate,
  set,
  compare_set,
  get,
  add,
  check,
  wait,
  num_keys,
  delete_key,
  append,
  multi_get,
  multi_set,
  cancel_wait,
  ping,
  queue_push,
  queue_pop,
  queue_len,
  list_keys,
  barrier,
};

inline constexpr std::uint32_t magic = 0x3C85F7CE;
inline constexpr std::uint64_t key_bytes_max = 8192;
inline constexpr std::uint64_t value_bytes_max = std::uint64_t{8} << 20U;
inline constexpr std::uint64_t keys_per_request_max = 131072;
/// All the keys of one CHECK, WAIT or MULTI_GET. PyTorch has no such limit.
inline constexpr std::uint64_t key_list_bytes_max = std::uint64_t{64} << 20U;

/// The replies to CHECK, WAIT, BARRIER and CANCEL_WAIT.
inline constexpr std::uint8_t keys_ready = 0;
inline constexpr std::uint8_t keys_not_ready = 1;
inline constexpr std::uint8_t wait_cancelled = 1;

/// A client puts this before every key of its user, so keys without it are out of the user's way.
inline constexpr std::string_view client_prefix = "/";
inline constexpr std::string_view internal_prefix = "ranksim/";
inline constexpr std::string_view worker_count_key = "init/";

template <class Number>
void put(std::string& wire, Number number) {
  wire.append(reinterpret_cast<const char*>(&number), sizeof number);
}

inline void put_string(std::string& wire, std::string_view text) {
  put<std::uint64_t>(wire, text.size());
  wire.append(text);
}

/// Takes a number off the front of `wire`, if all of it has arrived.
template <class Number>
std::optional<Number> take(std::string_view& wire) {
  if (wire.size() < sizeof(Number)) return std::nullopt;
  Number number{};
  std::memcpy(&number, wire.data(), sizeof number);
  wire.remove_prefix(sizeof number);
  return number;
}

/// Takes a string off the front of `wire`, if all of it has arrived.
inline std::optional<std::string_view> take_string(std::string_view& wire) {
  std::string_view rest = wire;
  const auto length = take<std::uint64_t>(rest);
  if (!length || rest.size() < *length) return std::nullopt;
  wire = rest.substr(*length);
  return rest.substr(0, *length);
}

}  // namespace ranksim::detail::store
