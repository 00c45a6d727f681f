#include "core/engine/directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/support/deadline.hpp"

namespace ranksim::detail {

using store::Query;

Directory::Directory(Platform& platform, std::unique_ptr<RawSocket> store, Entry own,
                     Callback on_news)
    : platform_(&platform),
      own_(std::move(own)),
      server_(store->peer_address()),
      store_(std::move(store)),
      on_news_(on_news) {
  publish();
}

std::string Directory::key_of(int rank) const {
  return fmt::format("{}{}/address/{}", store::internal_prefix, own_.attempt, rank);
}

void Directory::publish() {
  store_->raw().watch(Callback::to<&Directory::on_change>(this));
  store::put(store_->output(), Query::set);
  store::put_string(store_->output(), key_of(own_.rank));
  store::put_string(store_->output(), own_.address.to_string());
  store_->flush();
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
  if (!store_ || !asked_.empty() || wanted_.empty()) return;
  const auto count = std::min<std::ptrdiff_t>(std::ssize(wanted_), store::keys_per_request_max);
  asked_.assign(wanted_.begin(), wanted_.begin() + count);
  wanted_.erase(wanted_.begin(), wanted_.begin() + count);
  keys_exist_ = false;
  answered_ = 0;
  send_query(Query::wait);
}

void Directory::send_query(Query query) {
  store::put(store_->output(), query);
  store::put<std::uint64_t>(store_->output(), asked_.size());
  for (const int rank : asked_) store::put_string(store_->output(), key_of(rank));
  store_->flush();  // A failed write is noticed by the read that follows.
}

void Directory::take_replies() {
  std::string_view wire = store_->input();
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
  store_->consume(store_->input().size() - wire.size());
  if (answered_ == asked_.size()) {
    asked_.clear();
    ask_next();
  }
}

void Directory::on_change() {
  const ConnectState state = store_->raw().connect_state();
  if (state == ConnectState::connecting) return;
  IoStatus status = IoStatus::reset;
  if (state == ConnectState::connected) {
    time_without_store_ = {};
    store_->flush();
    while ((status = store_->receive()) == IoStatus::ok) take_replies();
  }
  if (status != IoStatus::would_block) plan_redial();
  if (!found_.empty() || failure_) on_news_();
}

void Directory::plan_redial() {
  constexpr Duration pause_min = std::chrono::milliseconds(100);
  store_.reset();
  wanted_.insert(wanted_.end(), asked_.begin(), asked_.end());
  asked_.clear();
  if (time_without_store_ >= patience) {
    failure_ = {
        ErrorKind::store,
        fmt::format("lost the store at {}, which holds the ranks' addresses", server_.to_string())};
    return;
  }
  const Duration pause = std::max(pause_min, time_without_store_ / 4);
  time_without_store_ += pause;
  if (!redial_timer_) redial_timer_ = platform_->make_timer(Callback::to<&Directory::redial>(this));
  redial_timer_->set(after(platform_->now(), pause));
}

void Directory::redial() {
  try {
    store_.emplace(platform_->connect(server_));
  } catch (const NetworkError&) {
    plan_redial();
    if (failure_) on_news_();
    return;
  }
  store::put(store_->output(), Query::validate);
  store::put(store_->output(), store::magic);
  publish();
  ask_next();
}

}  // namespace ranksim::detail
