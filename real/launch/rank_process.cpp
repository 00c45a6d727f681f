#include "real/launch/rank_process.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>

#include "core/store/protocol.hpp"

namespace ranksim::real {
namespace {

std::string label_of(int rank) { return fmt::format("[rank {}] ", rank); }

}  // namespace

RankProcess::RankProcess(const RankSeat& seat, EventLoop& loop, std::vector<Record>& records)
    : rank_(seat.rank),
      records_(&records),
      standard_output_(loop, STDOUT_FILENO, label_of(seat.rank)),
      standard_error_(loop, STDERR_FILENO, label_of(seat.rank)),
      process_(fmt::format("the process of rank {}", rank_), [&] { become_rank(seat, loop); }) {
  standard_output_.let_go_in_parent();
  standard_error_.let_go_in_parent();
}

void RankProcess::become_rank(const RankSeat& seat, const EventLoop& loop) {
  standard_output_.take_over_in_child();
  standard_error_.take_over_in_child();
  // A rank that is killed should lose no whole line.
  static std::array<char, BUFSIZ> line_buffer;
  std::setvbuf(stdout, line_buffer.data(), _IOLBF, line_buffer.size());
  loop.close_inherited_descriptors(seat.doorbell.descriptor);
  rank_main(seat, channel());
}

bool RankProcess::reap_if_dead() {
  if (!is_alive() || (!channel().has_life_ended() && !process_.has_ended())) return false;
  // Its first thread alone may have gone.
  kill();
  return true;
}

void RankProcess::stop() {
  if (!is_alive() || stops_++ > 0) return;
  ::kill(process_.id(), SIGSTOP);
  posix::wait_for(process_.id(), WSTOPPED | WEXITED | WNOWAIT);
}

void RankProcess::resume() {
  if (is_alive() && --stops_ == 0) ::kill(process_.id(), SIGCONT);
}

std::optional<Refusal> RankProcess::refusal() const {
  const Channel::Stage stage = channel().stage;
  const bool lacks_room = stage == Channel::Stage::refused_for_room;
  if (stage != Channel::Stage::refused && !lacks_room) return std::nullopt;
  return Refusal{unread_, lacks_room};
}

bool RankProcess::collect() {
  const std::size_t before = unread_.size();
  channel().read(unread_);
  if (unread_.size() == before || refusal()) return false;

  std::string_view rest = unread_;
  while (true) {
    std::string_view record = rest;
    const auto time = detail::store::take<Duration::rep>(record);
    const auto bytes = detail::store::take_string(record);
    if (!time || !bytes) break;
    last_time_ = std::max(last_time_, Duration(*time));
    records_->push_back({last_time_, rank_, std::string(*bytes)});
    rest = record;
  }
  unread_.erase(0, unread_.size() - rest.size());
  return true;
}

void RankProcess::record(Duration time, const detail::Event::Detail& detail) {
  collect();
  last_time_ = std::max(last_time_, time);
  records_->push_back(Record::of(last_time_, rank_, detail));
}

}  // namespace ranksim::real
