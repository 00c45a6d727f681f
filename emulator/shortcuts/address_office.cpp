#include "emulator/shortcuts/address_office.hpp"

#include <algorithm>

#include "core/engine/directory.hpp"
#include "core/support/assert.hpp"
#include "emulator/network/listener.hpp"

namespace ranksim::emulator {

class AddressOffice::Book final : public detail::AddressBook, public detail::Pooled {
 public:
  Book(AddressOffice& office, int rank)
      : office_(&office),
        rank_(rank),
        task_(office.network_->scheduler(), Callback::to<&Book::on_due>(this),
              &office.network_->node(rank).hold) {
    office.books_[rank] = this;
  }
  Book(const Book&) = delete;
  Book& operator=(const Book&) = delete;
  ~Book() override { office_->books_.erase(rank_); }

  void watch(Callback on_news) override { on_news_ = on_news; }
  std::vector<int> take_found() override { return std::exchange(found_, {}); }
  const detail::Failure* failure() const override { return nullptr; }

  std::optional<Address> find(int peer) override {
    Network& network = *office_->network_;
    Node& node = network.node(rank_);
    if (office_->published(peer) == detail::never) {
      office_->unanswered_.emplace(peer, Question{rank_, network.time_at(node)});
      return std::nullopt;
    }
    const Duration time = office_->look_up(rank_, peer, network.time_at(node));
    if (time <= network.time_at(node))
      return network.address({network.node(peer).host, office_->port_of(peer)});
    expect(peer, time);
    return std::nullopt;
  }

  void expect(int peer, Duration time) {
    due_.emplace(time, peer);
    task_.run_at(due_.begin()->first);
  }

 private:
  void on_due() {
    // One time at once, so that a rank which is catching up dials each peer when it would have.
    const Duration time = due_.begin()->first;
    for (; !due_.empty() && due_.begin()->first == time; due_.erase(due_.begin()))
      found_.push_back(due_.begin()->second);
    if (!due_.empty()) task_.run_at(due_.begin()->first);
    office_->network_->bring_forward(office_->network_->node(rank_), time);
    on_news_();
  }

  AddressOffice* office_;
  int rank_;
  Task task_;
  Callback on_news_;
  detail::pooled::Set<std::pair<Duration, int>> due_;
  std::vector<int> found_;
};

std::unique_ptr<detail::AddressBook> AddressOffice::open_book(int rank) {
  return std::make_unique<Book>(*this, rank);
}

Duration AddressOffice::draw_trips(int rank, int trips) const {
  const int store_host = network_->node(detail::no_rank).host;
  Duration time{};
  for (int trip = 0; trip < trips; ++trip)
    time += network_->draw_latency(network_->node(rank), store_host);
  return time;
}

void AddressOffice::publish(int rank, Callback listen) {
  RANKSIM_ASSERT(desk_of(rank).published == detail::never);
  desk_of(rank).listen = listen;
  if (picks_ports_at_once_) listen();
  desk_of(rank).published = network_->now() + draw_trips(rank, 1);
  while (const auto entry = unanswered_.extract(rank)) {
    const auto [asker, time] = entry.mapped();
    if (const auto book = books_.find(asker); book != books_.end())
      book->second->expect(rank, look_up(asker, rank, time));
  }
}

int AddressOffice::port_of(int rank) {
  Desk& desk = desk_of(rank);
  if (desk.port == 0 && desk.listen) desk.listen();
  // The port of a rank that has ended is opened and closed, so that reports know whose it was.
  if (desk.port == 0) desk.port = TcpListener(*network_, network_->node(rank), 0, 1).port();
  return desk.port;
}

void AddressOffice::pick_all_ports() {
  if (std::exchange(picks_ports_at_once_, true)) return;
  for (const Desk& desk : desks_) {
    if (desk.port == 0 && desk.listen) desk.listen();
  }
}

Duration AddressOffice::look_up(int rank, int peer, Duration time, std::optional<Duration> others) {
  Desk& desk = desk_of(rank);
  const auto place = std::ranges::lower_bound(desk.known, std::pair(peer, Duration::min()));
  if (place != desk.known.end() && place->first == peer) return std::max(time, place->second);

  if (time >= desk.sent) {
    desk.sent = std::max(time, desk.answered);
    desk.answered = desk.sent + draw_trips(rank, 2);
  }
  const Duration published = desk_of(peer).published;
  RANKSIM_ASSERT(published != detail::never);
  const Duration trip = (desk.answered - desk.sent) / 2;
  Duration known = desk.answered;
  // As in a Directory. The request for the others asks again for what the first has missed.
  if (others && desk.sent == time && published > known - trip) known += 2 * trip;
  // What is still missing is waited for, all together or until the next look, and asked for again.
  if (published > known - trip) {
    const Duration next_look = std::max(published, known + detail::Directory::first_pause);
    const Duration wait_end = std::clamp(others.value_or(published), published, next_look);
    known = std::max(known + trip, wait_end) + draw_trips(rank, 3);
  }
  desk.known.emplace(place, peer, known);
  return known;
}

}  // namespace ranksim::emulator
