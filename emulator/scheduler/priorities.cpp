#include "emulator/scheduler/priorities.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/model/options.hpp"
#include "core/support/assert.hpp"
#include "core/support/random_streams.hpp"

namespace ranksim::emulator {
namespace {

using namespace std::chrono_literals;
using detail::never;

constexpr std::size_t laggards_max = 16;
constexpr Duration allowance_min = 100us;
constexpr Duration time_budget_max = 2min;
/// All waiting together takes at most this part of a timeout, or of a limit.
constexpr int share_divisor = 4;

}  // namespace

Priorities::Priorities(const Options& options, std::uint64_t seed, Scheduler& scheduler,
                       detail::EventSink& events)
    : scheduler_(&scheduler),
      events_(&events),
      random_(random_stream(seed, detail::Subsystem::priorities, detail::no_rank)),
      time_budget_(std::min(time_budget_max,
                            std::min(options.timeout, options.limits.time) / share_divisor)),
      task_budget_(detail::event_budget(options) / 32),
      tasks_per_laggard_(20'000 + (200 * static_cast<std::uint64_t>(options.ranks))) {
  const Steering steering = Steering::of(seed);
  for (const Delay& delay : steering.delays) {
    if (delay.is_of_query && delay.moves == 0) continue;
    pending_.push_back({delay, --lowest_priority_});
    delays_queries_ |= delay.is_of_query;
  }
  is_loose_ = steering.is_loose;
  if (!is_loose_) return;
  // PCT's depth: about how many ranks lag from the start, and in each later e-fold of steps.
  constexpr std::array<double, 4> depths{0.5, 1, 2, 8};
  constexpr std::array<double, 4> packet_depths{0, 0, 0.25, 1};
  program_hazard_ = depths.at(random_.below(depths.size())) / options.ranks;
  packet_hazard_ = packet_depths.at(random_.below(packet_depths.size())) / options.ranks;
}

void Priorities::respect(Duration timeout) {
  if (timeout / share_divisor >= time_budget_) return;
  time_budget_ = timeout / share_divisor;
  for (const Laggard& laggard : laggards_) {
    if (laggard.waiting_since != never) laggard.runner->task_->run_now();
  }
}

void Priorities::observe(const detail::Event& event) {
  for (Pending& delay : pending_) {
    if (delay.moves > 0 && std::cmp_equal(delay.rank, event.rank) && is_move(event)) --delay.moves;
  }
}

// A query is written as soon as it has been announced, so the next write is its own.
bool Priorities::parts_here(const Runner& runner, Duration last_arrival) {
  for (Pending& delay : pending_) {
    if (!delay.is_of_query || delay.moves > 0 || delay.carrier != nullptr) continue;
    delay.carrier = &runner;
    delay.after = last_arrival;
    return true;
  }
  return false;
}

bool Priorities::is_change_point(Runner& runner, bool is_program) {
  const double hazard = is_program ? program_hazard_ : packet_hazard_;
  return random_.uniform() * static_cast<double>(++runner.steps_) < hazard;
}

std::optional<std::uint64_t> Priorities::next_priority(Runner& runner, int rank, bool is_program) {
  const auto due = std::ranges::find_if(pending_, [&](const Pending& delay) {
    if (delay.is_of_query) return delay.carrier == &runner && scheduler_->now() > delay.after;
    return is_program && delay.moves == 0 && std::cmp_equal(delay.rank, rank);
  });
  if (due != pending_.end()) {
    const std::uint64_t priority = due->priority;
    pending_.erase(due);
    return priority;
  }
  if (!is_change_point(runner, is_program) || !can_demote()) return std::nullopt;
  // Those that lag from their first step are in a random order, and later ones go behind them all.
  return runner.steps_ == 1 ? random_.next() | (std::uint64_t{1} << 63U) : --lowest_priority_;
}

void Priorities::demote(Runner& runner, std::uint64_t priority) {
  if (!can_demote()) return;
  const Duration longest = longest_allowance();
  // What is not needed is not spent, so long allowances serve most races, and half get the longest.
  const auto octaves = std::bit_width(static_cast<std::uint64_t>(longest / allowance_min));
  const std::uint64_t halvings =
      !is_loose_ || random_.below(2) == 0 ? 0 : random_.below(static_cast<std::uint64_t>(octaves));
  std::erase_if(laggards_, [&](const Laggard& laggard) { return laggard.runner == &runner; });
  // One that nothing has made wait must not keep its place from those that come later.
  if (laggards_.size() == laggards_max) {
    const auto idle = std::ranges::find(laggards_, never, &Laggard::waiting_since);
    if (idle == laggards_.end()) return;
    laggards_.erase(idle);
  }
  laggards_.push_back(
      {&runner, priority, Duration(longest.count() >> halvings), tasks_per_laggard_});
  RANKSIM_ASSERT(laggards_.size() <= laggards_max);
}

Duration Priorities::end_of_wait(const Laggard& laggard) const {
  RANKSIM_ASSERT(laggard.waiting_since != never);
  if (laggard.tasks_left == 0 || task_budget_ == 0) return laggard.waiting_since;
  return laggard.waiting_since + std::min(laggard.allowance, time_budget_ - time_spent_);
}

bool Priorities::must_wait(Runner& runner, int rank, std::optional<int> packets_to) {
  auto laggard = std::ranges::find(laggards_, &runner, &Laggard::runner);
  const bool is_new_step = laggard == laggards_.end() || laggard->waiting_since == never;
  if (const auto priority = is_new_step ? next_priority(runner, rank, !packets_to) : std::nullopt) {
    demote(runner, *priority);
    laggard = std::ranges::find(laggards_, &runner, &Laggard::runner);
  }
  if (laggard == laggards_.end()) return false;

  const Duration now = scheduler_->now();
  if (is_new_step) laggard->waiting_since = now;
  laggard->rank = rank;
  laggard->packets_to = packets_to;
  const bool is_spent = now >= end_of_wait(*laggard);
  if (!is_spent && !std::exchange(laggard->has_its_turn, false)) {
    runner.task_->run_at(end_of_wait(*laggard));
    return true;
  }
  const Duration waited = now - std::exchange(laggard->waiting_since, never);
  RANKSIM_ASSERT(waited >= Duration::zero());
  laggard->allowance -= waited;
  time_spent_ += waited;
  if (is_spent) laggards_.erase(laggard);
  if (waited > Duration::zero())
    events_->observe({rank, now, detail::HeldBack{waited, packets_to}});
  return false;
}

void Priorities::arbitrate() {
  // One that was given its turn, and has put itself off for a cut, would get it again for ever.
  std::erase_if(laggards_, [](const Laggard& laggard) {
    return laggard.has_its_turn && laggard.waiting_since != never &&
           laggard.runner->task_->is_timed();
  });
  Laggard* foremost = nullptr;
  Duration first_end = never;
  for (Laggard& laggard : laggards_) {
    // One whose process a fault has stopped is out of the race.
    if (laggard.waiting_since == never || !laggard.runner->task_->is_timed()) continue;
    if (laggard.tasks_left > 0) --laggard.tasks_left;
    first_end = std::min(first_end, end_of_wait(laggard));
    if (foremost == nullptr || laggard.priority > foremost->priority) foremost = &laggard;
  }
  if (foremost == nullptr) return;
  if (task_budget_ > 0) --task_budget_;
  if (scheduler_->next_time() < first_end) return;
  foremost->has_its_turn = true;
  foremost->runner->task_->run_now();
}

// Packets that never arrive may be just what has lost a race, so a finding must hear of them too.
void Priorities::report_if_outrun(const Laggard& laggard) {
  const Duration now = scheduler_->now();
  if (!laggard.packets_to || laggard.waiting_since >= now) return;
  events_->observe(
      {laggard.rank, now, detail::HeldBack{now - laggard.waiting_since, laggard.packets_to}});
}

void Priorities::finish() {
  for (const Laggard& laggard : std::exchange(laggards_, {})) report_if_outrun(laggard);
}

void Priorities::forget(const Runner& runner) {
  const auto own = std::ranges::find(laggards_, &runner, &Laggard::runner);
  if (own != laggards_.end()) report_if_outrun(*own);
  std::erase_if(pending_, [&](const Pending& delay) { return delay.carrier == &runner; });
  std::erase_if(laggards_, [&](const Laggard& laggard) { return laggard.runner == &runner; });
}

}  // namespace ranksim::emulator
