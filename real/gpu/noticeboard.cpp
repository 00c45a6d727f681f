#include "real/gpu/noticeboard.hpp"

#include <algorithm>

#include "core/store/protocol.hpp"

namespace ranksim::real {

using namespace detail;

Noticeboard::Noticeboard(Platform& platform, std::unique_ptr<RawSocket> store,
                         std::string key_prefix)
    : platform_(&platform), store_(std::move(store)), key_prefix_(std::move(key_prefix)) {
  store_.raw().watch(Callback::to<&Noticeboard::on_change>(this));
}

void Noticeboard::post(const std::string& key, std::string_view value) {
  store::put(store_.output(), store::Query::set);
  store::put_string(store_.output(), key_prefix_ + key);
  store::put_string(store_.output(), value);
  store_.flush();
}

const std::string* Noticeboard::look(const std::string& key, Duration interval) {
  Notice& notice = notices_[key];
  if (!notice.value.empty()) return &notice.value;
  if (is_lost_ || platform_->now() < notice.next_question || std::ranges::count(asked_, key) > 0)
    return nullptr;
  notice.next_question = platform_->now() + interval;
  asked_.push_back(key);
  store::put(store_.output(), store::Query::get);
  store::put_string(store_.output(), key_prefix_ + key);
  store_.flush();
  return nullptr;
}

void Noticeboard::on_change() {
  store_.flush();
  IoStatus status = IoStatus::ok;
  while (status == IoStatus::ok) status = store_.receive();
  is_lost_ |= status != IoStatus::would_block;

  std::string_view wire = store_.input();
  for (; !asked_.empty(); asked_.pop_front()) {
    const std::optional<std::string_view> value = store::take_string(wire);
    if (!value) break;
    if (const auto notice = notices_.find(asked_.front()); notice != notices_.end())
      notice->second.value = *value;
  }
  store_.consume(store_.input().size() - wire.size());
}

}  // namespace ranksim::real
