#include "core/engine/directory.hpp"

#include <algorithm>

namespace ranksim::detail {
namespace {

using store::Query;

/// Without a client's leading slash, so that no key of the program's can be the same.
std::string key_of(int rank) { return "ranksim/address/" + std::to_string(rank); }

}  // namespace

Directory::Directory(std::unique_ptr<RawSocket> store, int rank, const Address& address,
                     Callback on_news)
    : store_(std::move(store)), on_news_(on_news) {
  store_.raw().watch(Callback::to<&Directory::on_change>(this));
  store::put(store_.output(), Query::set);
  store::put_string(store_.output(), key_of(rank));
  store::put_string(store_.output(), address.to_string());
  store_.flush();
}

const Address* Directory::find(int rank) {
  const auto [entry, is_new] = addresses_.try_emplace(rank);
  if (is_new) {
    wanted_.push_back(rank);
    ask_next();
  }
  const std::optional<Address>& address = entry->second;
  return address ? &*address : nullptr;
}

void Directory::ask_next() {
  if (!asked_.empty() || wanted_.empty()) return;
  const auto count = std::min<std::ptrdiff_t>(std::ssize(wanted_), store::keys_per_request_max);
  asked_.assign(wanted_.begin(), wanted_.begin() + count);
  wanted_.erase(wanted_.begin(), wanted_.begin() + count);
  keys_exist_ = false;
  answered_ = 0;
  send_query(Query::wait);
}

void Directory::send_query(Query query) {
  store::put(store_.output(), query);
  store::put<std::uint64_t>(store_.output(), asked_.size());
  for (const int rank : asked_) store::put_string(store_.output(), key_of(rank));
  store_.flush();  // A failed write is noticed by the read that follows.
}

void Directory::take_replies() {
  std::string_view wire = store_.input();
  if (!asked_.empty() && !keys_exist_ && store::take<std::uint8_t>(wire)) {
    keys_exist_ = true;
    send_query(Query::multi_get);
  }
  while (keys_exist_ && answered_ < asked_.size()) {
    const auto text = store::take_string(wire);
    if (!text) break;
    const int rank = asked_[answered_++];
    addresses_[rank] = Address::parse(*text);
    found_.push_back(rank);
  }
  store_.consume(store_.input().size() - wire.size());
  if (answered_ == asked_.size()) {
    asked_.clear();
    ask_next();
  }
}

void Directory::on_change() {
  store_.flush();
  IoStatus status = IoStatus::ok;
  while ((status = store_.receive()) == IoStatus::ok) take_replies();
  if (status != IoStatus::would_block) {
    failure_ = {ErrorKind::store, "lost the store at " + store_.raw().peer_address().to_string() +
                                      ", which holds the ranks' addresses"};
  }
  if (!found_.empty() || failure_) on_news_();
}

}  // namespace ranksim::detail
