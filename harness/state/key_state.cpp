#include "harness/state/key_state.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/store/protocol.hpp"
#include "core/support/assert.hpp"
#include "core/support/hash.hpp"
#include "core/support/text.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;
using Use = StoreServed::Use;

template <class Item>
void keep_recent(std::vector<Item>& items, Item item, std::size_t count_max) {
  RANKSIM_ASSERT(items.size() <= count_max);
  if (items.size() == count_max) items.erase(items.begin());
  items.push_back(std::move(item));
}

}  // namespace

std::string KeyWrite::describe() const {
  return fmt::format("rank {} {} at {}", rank, added ? fmt::format("added {}", *added) : "set it",
                     format_duration(time));
}

std::string KeyRecord::history() const {
  std::string text;
  if (const std::int64_t earlier = write_count - std::ssize(writes); earlier > 0)
    text = "after " + count_of(earlier, "earlier write");
  for (const KeyWrite& write : writes) text += (text.empty() ? "" : ", ") + write.describe();
  return text;
}

std::string KeyState::name_of(std::string_view key) {
  return quote(key.substr(store::client_prefix.size()));
}

void KeyState::record(const Event& event, int attempt) {
  constexpr std::size_t sites_kept = 16;
  if (const auto* queried = event.as<StoreQueried>()) {
    Client& client = clients_[event.rank];
    const std::size_t hash = hash_text(queried->key);
    keep_recent(client.recent_sites, {hash, queried->site}, sites_kept);
    client.barrier.reset();
    const auto query = static_cast<store::Query>(queried->query);
    const bool is_unacknowledged = query == store::Query::set || query == store::Query::append ||
                                   query == store::Query::multi_set;
    if (is_unacknowledged && queried->key.starts_with(store::client_prefix))
      client.write_under_way = hash;
    note_provider(event, *queried);
  } else if (const auto* served = event.as<StoreServed>()) {
    record_use(event, *served, attempt);
  } else if (const auto* closed = event.as<StoreClosed>()) {
    auto entry = keys_.lower_bound({closed->server, ""});
    while (entry != keys_.end() && entry->first.first == closed->server) entry = keys_.erase(entry);
  }
}

bool KeyState::may_block(const StoreQueried& queried) {
  using enum store::Query;
  const auto query = static_cast<store::Query>(queried.query);
  return (query == wait || query == barrier) && queried.key.starts_with(store::client_prefix);
}

void KeyState::note_provider(const Event& event, const StoreQueried& queried) {
  using enum store::Query;
  if (!queried.key.starts_with(store::client_prefix)) return;
  const auto query = static_cast<store::Query>(queried.query);
  const std::size_t key = hash_text(queried.key);
  const bool makes_it =
      query == set || query == multi_set || query == append || query == add || query == compare_set;
  if (query == delete_key) {
    providers_.erase(key);
  } else if ((makes_it && !providers_.contains(key)) ||
             (has_had_trouble_ && (query == barrier || query == queue_push))) {
    providers_[key].try_emplace(event.rank, event.time);
  }
}

std::vector<int> KeyState::providers_after(std::size_t key, Duration time) const {
  std::vector<int> ranks;
  if (const auto found = providers_.find(key); found != providers_.end()) {
    for (const auto& [rank, since] : found->second) {
      if (since > time) ranks.push_back(rank);
    }
  }
  return ranks;
}

void KeyState::record_use(const Event& event, const StoreServed& served, int attempt) {
  constexpr std::size_t writes_kept = 6;
  Key key(served.server, served.key);
  Client& client = clients_[event.rank];
  if (client.write_under_way == hash_text(served.key)) client.write_under_way.reset();
  if (served.use == Use::barrier) client.barrier = {key, served.number};
  Polling& polling = client.polling;
  if (served.use == Use::read) {
    polling.reads = polling.key == key ? polling.reads + 1 : 1;
    polling.key = key;
  } else if (polling.key == key) {
    polling.reads = 0;
  }

  if (served.value == nullptr) {
    keys_.erase(key);
    return;
  }
  auto entry = keys_.find(key);
  if (entry != keys_.end() && (served.use == Use::read || served.use == Use::barrier)) {
    entry->second.passes_news |= std::ranges::any_of(entry->second.writes, [&](const auto& write) {
      return write.attempt == attempt && write.rank != event.rank;
    });
  }
  if (served.use == Use::read) return;

  KeyWrite write{event.rank, attempt, event.time, site_of(event.rank, served.key), std::nullopt};
  if (served.use != Use::set) write.added = served.use == Use::add ? served.number : 1;
  const bool is_new = entry == keys_.end();
  KeyRecord& record = is_new ? keys_[std::move(key)] : entry->second;
  if (is_new || served.use == Use::set) record.base = write;
  if (served.use == Use::set) record.passes_news = false;
  record.quoted_value = quote(*served.value);
  ++record.write_count;
  RANKSIM_ASSERT(record.write_count > std::ssize(record.writes));
  keep_recent(record.writes, write, writes_kept);
}

const KeyRecord* KeyState::find(const Key& key) const {
  const auto found = keys_.find(key);
  return found == keys_.end() ? nullptr : &found->second;
}

bool KeyState::has_writes_under_way() const {
  return std::ranges::any_of(
      clients_, [](const auto& each) { return each.second.write_under_way.has_value(); });
}

std::string KeyState::describe_barrier(int rank) const {
  const auto client = clients_.find(rank);
  if (client == clients_.end() || !client->second.barrier) return {};
  const auto& [key, size] = *client->second.barrier;
  const KeyRecord* const record = find(key);
  if (record == nullptr) return {};
  return fmt::format("the store barrier {} is for {}, and its counter is {}", name_of(key.second),
                     size, record->quoted_value);
}

Site KeyState::site_of(int rank, std::string_view key) const {
  const auto client = clients_.find(rank);
  if (client == clients_.end()) return {};
  const auto& sites = client->second.recent_sites;
  const auto site = std::ranges::find(sites.rbegin(), sites.rend(), hash_text(key),
                                      &std::pair<std::size_t, Site>::first);
  return site == sites.rend() ? Site{} : site->second;
}

const KeyState::Polling* KeyState::polling(int rank) const {
  constexpr std::int64_t polling_from = 10;
  const auto client = clients_.find(rank);
  return client == clients_.end() || client->second.polling.reads < polling_from
             ? nullptr
             : &client->second.polling;
}

}  // namespace ranksim::harness
