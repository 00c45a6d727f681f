#include "core/engine/directory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"
#include "core/support/deadline.hpp"

namespace ranksim::detail {

using store::Query;

Directory::Directory(Platform& platform, std::unique_ptr<RawSocket> store, Entry own)
    : platform_(&platform),
      own_(std::move(own)),
      server_(store->peer_address()),
      store_(std::move(store)) {
  publish();
}

std::string Directory::key_of(int rank) const {
  return own_.key_prefix + "address/" + std::to_string(rank);
}

void Directory::publish() {
  RANKSIM_ASSERT(store_.has_value());
  store_->raw().watch(Callback::to<&Directory::on_change>(this));
  store::put(store_->output(), Query::set);
  store::put_string(store_->output(), key_of(own_.rank));
  store::put_string(store_->output(), own_.address.to_string());
  store_->flush();
}

std::optional<Address> Directory::find(int rank) {
  RANKSIM_ASSERT(rank >= 0 && rank != own_.rank);
  const auto [entry, is_new] = addresses_.try_emplace(rank);
  if (is_new) {
    missing_.insert(rank);
    is_worth_getting_ = true;
    if (!is_redialling_) time_in_vain_ = {};
    ask_next();
  }
  return entry->second;
}

// A WAIT ends only with all of its keys, and a rank that died early never sets its own. So the
// others are found by GETs, for which a WAIT is cancelled.
void Directory::ask_next() {
  if (!store_ || missing_.empty()) return;
  if (request_ == Request::wait && is_worth_getting_) {
    request_ = Request::cancel;
    store::put(store_->output(), Query::cancel_wait);
    store_->flush();
  }
  if (request_ != Request::none) return;
  const auto count = std::min<std::ptrdiff_t>(std::ssize(missing_), store::keys_per_request_max);
  asked_.assign(missing_.begin(), std::next(missing_.begin(), count));
  answered_ = 0;
  if (std::exchange(is_worth_getting_, false)) {
    send_query(Query::multi_get, Request::get);
  } else {
    send_query(Query::wait, Request::wait);
    if (missing_.size() > 1) back_off(first_pause);
  }
}

void Directory::send_query(Query query, Request request) {
  RANKSIM_ASSERT(request_ == Request::none && !asked_.empty());
  request_ = request;
  store::put(store_->output(), query);
  store::put<std::uint64_t>(store_->output(), asked_.size());
  for (const int rank : asked_) store::put_string(store_->output(), key_of(rank));
  store_->flush();  // A failed write is noticed by the read that follows.
}

void Directory::take_addresses(std::string_view& wire) {
  RANKSIM_ASSERT(request_ == Request::get && answered_ <= asked_.size());
  while (answered_ < asked_.size()) {
    const auto text = store::take_string(wire);
    if (!text) return;
    const int rank = asked_[answered_++];
    if (text->empty()) continue;
    addresses_[rank] = Address::parse(*text);
    missing_.erase(rank);
    found_.push_back(rank);
  }
  request_ = Request::none;
}

void Directory::take_replies() {
  std::string_view wire = store_->input();
  if (request_ == Request::get) take_addresses(wire);
  while (request_ == Request::wait || request_ == Request::cancel) {
    const auto reply = store::take<std::uint8_t>(wire);
    if (!reply) break;
    // If the keys came just before the cancel did, their answer is ahead of its own.
    if (request_ == Request::wait || *reply == store::wait_cancelled) request_ = Request::none;
    is_worth_getting_ = true;
  }
  store_->consume(store_->input().size() - wire.size());
  ask_next();
}

bool Directory::back_off(Duration pause_min) {
  if (time_in_vain_ >= patience) return false;
  const Duration pause = std::max(pause_min, time_in_vain_ / 2);
  time_in_vain_ += pause;
  if (!timer_) timer_ = platform_->make_timer(Callback::to<&Directory::on_timer>(this));
  timer_->set(after(platform_->now(), pause));
  return true;
}

void Directory::on_timer() {
  is_worth_getting_ = true;
  store_ ? ask_next() : redial();
}

void Directory::on_change() {
  RANKSIM_ASSERT(store_.has_value());
  const ConnectState state = store_->raw().connect_state();
  if (state == ConnectState::connecting) return;
  IoStatus status = IoStatus::reset;
  if (state == ConnectState::connected) {
    if (std::exchange(is_redialling_, false)) time_in_vain_ = {};
    store_->flush();
    while ((status = store_->receive()) == IoStatus::ok) take_replies();
  }
  if (status != IoStatus::would_block) plan_redial();
  if (!found_.empty() || failure_) on_news_();
}

void Directory::plan_redial() {
  store_.reset();
  request_ = Request::none;
  if (!std::exchange(is_redialling_, true)) time_in_vain_ = {};
  if (back_off(std::chrono::milliseconds(100))) return;
  failure_ = {
      ErrorKind::store,
      fmt::format("lost the store at {}, which holds the ranks' addresses", server_.to_string())};
}

void Directory::redial() {
  RANKSIM_ASSERT(!store_ && is_redialling_);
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
