#include "core/store/database.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace ranksim::detail::store {
namespace {

/// What one client's open waits may take, with each key counted at its length and an overhead. The
/// largest request fits.
constexpr std::size_t wait_bytes_max = std::size_t{128} << 20U;
constexpr std::size_t awaited_key_overhead = 512;
static_assert(key_list_bytes_max + (keys_per_request_max * awaited_key_overhead) <= wait_bytes_max);

}  // namespace

bool Database::execute(ClientId client, const Request& request, std::string& reply) {
  const std::vector<std::string>& strings = request.strings;
  const auto is_present = [this](const std::string& key) { return has(key); };
  switch (request.query) {
    case Query::set:
      values_[strings[0]] = strings[1];
      wake(strings[0]);
      return true;
    case Query::append:
      values_[strings[0]] += strings[1];
      wake(strings[0]);
      return true;
    case Query::compare_set: compare_set(request, reply); return true;
    case Query::get: get_some(strings, reply); return true;
    case Query::add: {
      const auto sum = add(strings[0], request.number);
      if (!sum) return false;
      put(reply, *sum);
      wake(strings[0]);
      return true;
    }
    case Query::check:
      put(reply, std::ranges::all_of(strings, is_present) ? keys_ready : keys_not_ready);
      return true;
    case Query::wait: {
      pooled::Set<std::string> missing(strings.begin(), strings.end());
      std::erase_if(missing, is_present);
      return wait(client, std::move(missing));
    }
    case Query::cancel_wait:
      cancel_waits(client);
      put(reply, wait_cancelled);
      return true;
    case Query::barrier: return barrier(client, request);
    case Query::num_keys: put<std::uint64_t>(reply, values_.size()); return true;
    case Query::delete_key: put<std::uint64_t>(reply, values_.erase(strings[0])); return true;
    case Query::list_keys:
      put<std::uint64_t>(reply, values_.size());
      for (const std::string& key : keys()) put_string(reply, key);
      return true;
    case Query::ping: put(reply, static_cast<std::uint32_t>(request.number)); return true;
    case Query::queue_push:
      queues_[strings[0]].push_back(strings[1]);
      wake(strings[0], 1);
      return true;
    case Query::queue_pop: queue_pop(strings[0], reply); return true;
    case Query::queue_len: {
      const auto queue = queues_.find(strings[0]);
      put<std::uint64_t>(reply, queue == queues_.end() ? 0 : queue->second.size());
      return true;
    }
    case Query::validate:   // Allowed only as the first query, which is the server's business.
    case Query::multi_get:  // The server answers it with `get_some`.
    case Query::multi_set:  // The parser has turned it into SETs.
      break;
  }
  return false;
}

std::span<const std::string> Database::get_some(std::span<const std::string> keys,
                                                std::string& reply) const {
  const std::size_t enough = reply.size() + value_bytes_max;
  for (; !keys.empty() && reply.size() <= enough; keys = keys.subspan(1))
    put_string(reply, value_or_empty(keys.front()));
  return keys;
}

std::vector<std::string> Database::keys() const {
  std::vector<std::string> keys;
  keys.reserve(values_.size());
  for (const auto& [key, value] : values_) keys.push_back(key);
  std::ranges::sort(keys);
  return keys;
}

const std::string* Database::find(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

const std::string& Database::value_or_empty(const std::string& key) const {
  static const std::string empty;
  const std::string* const value = find(key);
  return value == nullptr ? empty : *value;
}

std::optional<std::int64_t> Database::counter(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return 0;
  // As loose as PyTorch's std::stoll: " +12abc" is 12.
  const char* const text = found->second.c_str();
  char* end = nullptr;
  errno = 0;
  const std::int64_t number = std::strtoll(text, &end, 10);
  if (end == text || errno == ERANGE) return std::nullopt;
  return number;
}

std::optional<std::int64_t> Database::add(const std::string& key, std::int64_t amount) {
  const auto before = counter(key);
  if (!before) return std::nullopt;
  const auto sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(*before) +
                                             static_cast<std::uint64_t>(amount));
  values_[key] = std::to_string(sum);
  return sum;
}

void Database::compare_set(const Request& request, std::string& reply) {
  const std::string& key = request.strings[0];
  const std::string& expected = request.strings[1];
  const std::string& desired = request.strings[2];
  const bool is_present = values_.contains(key);
  if (value_or_empty(key) == expected) {
    values_[key] = desired;
  } else if (is_present) {
    put_string(reply, values_[key]);
    return;
  }
  // A failure on an absent key answers `expected`, and wakes the key's waiters all the same.
  put_string(reply, values_.contains(key) ? desired : expected);
  wake(key);
}

void Database::queue_pop(const std::string& key, std::string& reply) {
  const auto queue = queues_.find(key);
  put<std::uint64_t>(reply, queue == queues_.end() ? 0 : queue->second.size());
  if (queue == queues_.end()) return;
  put_string(reply, queue->second.front());
  queue->second.pop_front();
  if (queue->second.empty()) queues_.erase(queue);
}

bool Database::barrier(ClientId client, const Request& request) {
  const std::string& key = request.strings[0];
  const auto arrivals = add(key, 1);
  if (!arrivals) return false;
  const bool stays = wait(client, {key});
  if (*arrivals >= request.number) wake(key);
  return stays;
}

bool Database::wait(ClientId client, pooled::Set<std::string> missing) {
  if (missing.empty()) {
    released_.push_back(client);
    return true;
  }
  std::size_t bytes = 0;
  for (const std::string& key : missing) bytes += key.size() + awaited_key_overhead;
  std::size_t& total = wait_bytes_by_client_[client];
  if (total + bytes > wait_bytes_max) return false;
  total += bytes;

  const WaitId id = waits_begun_++;
  for (const std::string& key : missing) waits_by_key_[key].insert(id);
  waits_by_client_.emplace(client, id);
  waits_.emplace(id, Wait{client, std::move(missing), bytes});
  return true;
}

void Database::end_wait(WaitId id) {
  const auto entry = waits_.find(id);
  const Wait& wait = entry->second;
  for (const std::string& key : wait.missing) stop_watching(key, id);
  std::size_t& total = wait_bytes_by_client_.at(wait.client);
  total -= wait.bytes;
  if (total == 0) wait_bytes_by_client_.erase(wait.client);
  waits_by_client_.erase({wait.client, id});
  waits_.erase(entry);
}

void Database::wake(const std::string& key, std::size_t waiters_max) {
  for (std::size_t woken = 0; woken < waiters_max; ++woken) {
    const auto waiting = waits_by_key_.find(key);
    if (waiting == waits_by_key_.end()) return;
    const WaitId id = *waiting->second.begin();
    stop_watching(key, id);
    Wait& wait = waits_.at(id);
    wait.missing.erase(key);
    if (wait.missing.empty()) {
      released_.push_back(wait.client);
      end_wait(id);
    }
  }
}

void Database::stop_watching(const std::string& key, WaitId id) {
  const auto waiting = waits_by_key_.find(key);
  waiting->second.erase(id);
  if (waiting->second.empty()) waits_by_key_.erase(waiting);
}

void Database::cancel_waits(ClientId client) {
  auto entry = waits_by_client_.lower_bound({client, 0});
  while (entry != waits_by_client_.end() && entry->first == client) end_wait((entry++)->second);
}

}  // namespace ranksim::detail::store
