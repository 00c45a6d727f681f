#include "bridge/processes/roster.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>
#include <span>
#include <thread>

#include "bridge/protocol/failures.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"
#include "posix/interruption.hpp"
#include "posix/processor.hpp"

namespace ranksim::bridge {
namespace {

constexpr Duration import_time = std::chrono::seconds(20);
constexpr Duration listening_turn = std::chrono::milliseconds(20);

/// In how many turns so many processes get this machine's cores.
std::int64_t turns_for(std::int64_t processes) {
  const int cores = posix::count_cores();
  return std::max<std::int64_t>((processes + cores - 1) / cores, 1);
}

bool is_running(const RankProcess& process) {
  return process.state() == RankProcess::State::running;
}

}  // namespace

Roster::Roster(const Launcher& launcher, const detail::RankContext& context, Posting posting)
    : launcher_(&launcher), seats_(static_cast<std::size_t>(context.options().ranks)) {
  try {
    if (launcher.may_start_workers()) {
      meeting_place_ =
          std::make_unique<MeetingPlace>(launcher.client(), launcher.workspace().make_folder());
      posting.meeting_place = meeting_place_->folder();
    }
    for (auto& seat : seats_) {
      seat = launcher.start(context.job(), posting);
      ++posting.rank;
    }
  } catch (const BackendError& error) {
    detail::reject({}, "cannot start rank {}: {}", posting.rank, error.what());
  }
}

std::set<pid_t> Roster::workers() const {
  std::set<pid_t> found;
  for (const auto& seat : seats_) {
    if (seat && seat->claim()) found.insert(seat->client_id());
  }
  return found;
}

std::unique_ptr<RankProcess> Roster::take(int rank) {
  return std::move(seats_.at(static_cast<std::size_t>(rank)));
}

void Roster::give_back(int rank, std::unique_ptr<RankProcess> process) {
  seats_.at(static_cast<std::size_t>(rank)) = std::move(process);
}

void Roster::decide_on_ranks() {
  if (is_undecided()) meeting_place_->close_door();
}

bool Roster::is_no_rank_after_all(int copy) {
  if (!is_undecided()) return has_late_starter_;
  return copy == 0 ? meeting_place_->has_worker() : meeting_place_->has_mark("resigned", copy);
}

void Roster::dismiss(int copy, std::unique_ptr<RankProcess> process) {
  if (copy != 0) return;
  has_late_starter_ = is_undecided();
  starter_ = std::move(process);
}

void Roster::freeze_starter() {
  if (starter_ && !std::exchange(is_frozen_, true)) starter_->freeze();
}

void Roster::fail(detail::Failure failure) {
  if (!failure_) failure_ = std::move(failure);
  if (!starter_) starter_ = std::move(seats_.front());
  freeze_starter();
  for (auto& seat : seats_) seat.reset();
}

void Roster::seat(std::unique_ptr<RankProcess> worker) {
  const auto [rank, size, ended_before] = *worker->claim();
  if (round_size_ == 0) {
    round_size_ = size;
    for (auto& seat : std::span(seats_).subspan(starter_ ? 0 : 1)) seat.reset();
  }
  // The first copy may be rank 0 itself, and have started only the others.
  if (rank == 0 && !starter_ && !seats_.front()->has_initialised())
    starter_ = std::move(seats_.front());
  auto& seat = seats_.at(static_cast<std::size_t>(rank));
  if (size == 1 && seats_.size() > 1) {
    refuse(fmt::format("its workers never formed one group: one called {} with a world size of 1",
                       launcher_->client().words().joining_call));
  } else if (seat || size != round_size_ || ended_before < workers_in_earlier_rounds_) {
    refuse(
        "its workers never formed one group: they disagree on the world's size, or two have "
        "one rank");
  } else {
    seat = std::move(worker);
  }
}

void Roster::admit_workers() {
  while (meeting_place_ && !failure_ && meeting_place_->has_worker())
    seat(meeting_place_->take_worker());
}

std::vector<int> Roster::missing_workers() const {
  std::vector<int> missing;
  for (int rank = 0; rank < round_size_; ++rank) {
    const auto& seat = seats_[static_cast<std::size_t>(rank)];
    if (!seat || !(seat->claim() || seat->has_initialised())) missing.push_back(rank);
  }
  return missing;
}

std::vector<RankProcess*> Roster::running() const {
  std::vector<RankProcess*> found;
  if (starter_ && is_running(*starter_) && !missing_workers().empty())
    found.push_back(starter_.get());
  for (const auto& seat : seats_) {
    if (seat && is_running(*seat)) found.push_back(seat.get());
  }
  return found;
}

bool Roster::is_first_copy_a_rank_or_gone() {
  // It may be rank 0, with the others on their way.
  if (first_copy().has_initialised()) return !meeting_place_->has_mark("workers", 0);
  if (is_running(first_copy())) return false;
  const bool is_ending = first_copy().state() == RankProcess::State::ended ||
                         first_copy().request().fields.at("op") == "goodbye";
  if (!is_ending || seats_.size() == 1 || !meeting_place_->has_mark("spawned", 0)) return true;
  starter_ = std::move(seats_.front());
  follow_starter(true);
  if (!meeting_place_->has_worker())
    refuse(fmt::format("its workers never formed one group: none of them called {}",
                       launcher_->client().words().joining_call));
  return false;
}

bool Roster::has_given_up_on_workers(bool is_out_of_patience) {
  const std::vector<int> missing = missing_workers();
  if (missing.empty()) return false;
  const bool is_a_rank = !starter_ && first_copy().has_initialised();
  if (!is_a_rank && !is_running(first_copy())) {
    if (!starter_) starter_ = std::move(seats_.front());
    follow_starter(false);
  } else if (!is_out_of_patience) {
    return false;
  }
  refuse(fmt::format("of its {} workers, {} never called {}", round_size_,
                     detail::format_ranks(missing), launcher_->client().words().joining_call));
  return true;
}

void Roster::await_first_requests() {
  // Counted from when the last of the others was heard from.
  Duration silence{};
  std::tuple<std::int64_t, std::int64_t, std::size_t> progress;
  for (admit_workers(); !failure_ && !posix::Interruption::is_pending(); admit_workers()) {
    const std::vector<RankProcess*> awaited = running();
    const std::int64_t importing =
        std::ranges::count(awaited, false, &RankProcess::has_initialised);
    const std::tuple now(std::ssize(awaited), importing, missing_workers().size());
    if (std::exchange(progress, now) != now || launcher_->workspace().is_building()) silence = {};
    const std::int64_t turns = turns_for(std::max<std::int64_t>(std::ssize(awaited), round_size_));
    patience_at_start_ =
        detail::after(launcher_->patience(), importing > 0 ? import_time : Duration{});
    bool is_out_of_patience = silence >= patience_at_start_;

    if (meeting_place_ && !meeting_place_->is_gate_open() && round_size_ == 0 && !starter_ &&
        (is_out_of_patience || is_first_copy_a_rank_or_gone())) {
      meeting_place_->open_gate();
      silence = {};
      is_out_of_patience = false;
    }
    if (starter_ && round_size_ == 0 && !failure_ && meeting_place_->has_worker()) continue;
    if (failure_ || has_given_up_on_workers(is_out_of_patience)) break;
    if (is_out_of_patience) std::ranges::for_each(awaited, &RankProcess::give_up);
    if (is_out_of_patience || (awaited.empty() && missing_workers().empty())) break;
    if (awaited.empty()) {
      std::this_thread::sleep_for(listening_turn);
      silence += listening_turn / turns;
      continue;
    }
    Duration wait{};
    for (RankProcess* const process : awaited)
      wait += process->listen(process == awaited.front() ? listening_turn : Duration{});
    silence += awaited.front()->own_part_of(wait / turns);
  }
  for (const auto& seat : seats_) {
    if (seat) seat->release_output();
  }
  if (round_size_ > 0) decide_on_ranks();
  if (!failure_ && round_size_ > 0 && round_size_ < std::ssize(seats_)) {
    fmt::print(stderr, "ranksim: the script has started {} workers for its {} GPUs\n", round_size_,
               seats_.size());
  }
}

void Roster::follow_starter(bool ends_at_a_knock) {
  // Its next workers may be loading their libraries, in turns.
  const Duration patience =
      detail::after(launcher_->patience(), import_time * turns_for(std::ssize(seats_)));
  Json last_failure;
  Duration silence{};
  while (starter_->state() != RankProcess::State::ended) {
    if (ends_at_a_knock && meeting_place_->has_worker()) return;
    if (posix::Interruption::is_pending()) {
      starter_->give_up();
      fail({.message = "it was interrupted", .site = starter_->show_last_stack(0)});
      return;
    }
    silence += starter_->own_part_of(starter_->listen(listening_turn));
    if (starter_->state() == RankProcess::State::asking) {
      const Json& fields = starter_->request().fields;
      if (fields.at("op") == "goodbye") {
        last_failure = fields.at("failure");
      } else if (fields.at("op") != "failing" && fields.at("op") != "sleep") {
        refuse("it is no rank, so it cannot use a store or a group itself");
        return;
      }
      starter_->answer({{{"now", 0}, {"is_first", true}, {"is_new", true}}});
    } else if (is_running(*starter_) && silence >= patience) {
      starter_->give_up();
      fail({.message = fmt::format("it neither ended nor started a worker for {} of real time, "
                                   "which --patience sets",
                                   detail::format_duration(patience)),
            .site = starter_->show_last_stack(0)});
      return;
    }
  }
  const posix::Ending& ending = starter_->ending();
  if (!ending.is_exit()) {
    fail({.message = "it " + ending.describe(), .site = starter_->show_last_stack(0)});
  } else if (ending.status != 0) {
    fail(failure_for_status(ending.status, last_failure));
  }
}

bool Roster::await_next_round() {
  if (!starter_ || is_frozen_) return false;
  follow_starter(true);
  if (failure_ || starter_->state() == RankProcess::State::ended) return false;
  has_late_starter_ = false;
  workers_in_earlier_rounds_ += std::exchange(round_size_, 0);
  return true;
}

}  // namespace ranksim::bridge
