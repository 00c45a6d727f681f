#include "harness/search/progress_meter.hpp"

#include <fmt/core.h>

#include "core/support/text.hpp"

namespace ranksim::harness {

using namespace detail;

constexpr std::int64_t quiet_events = 1'000'000;
constexpr std::int64_t events_per_look = 64;

void ProgressMeter::begin(int ranks) {
  ++passes_;
  ranks_ = ranks;
  ranks_ended_ = 0;
  events_ = 0;
  next_look_ = events_per_look;
}

void ProgressMeter::observe(const Event& event) {
  if (event.as<RankEnded>() != nullptr) ++ranks_ended_;
  if (event.as<JobRestarted>() != nullptr) ranks_ended_ = 0;
  if (event.as<Logged>() != nullptr) wipe();
  if (++events_ >= next_look_) look(event.time);
}

void ProgressMeter::observe_burst(const Burst& burst, Burst::Phase phase, Duration time) {
  burst.for_each(phase, [this](const auto&) { ++events_; });
  if (events_ >= next_look_) look(time);
}

void ProgressMeter::look(Duration time) {
  next_look_ = events_ + events_per_look;
  if (events_ < quiet_events && std::chrono::steady_clock::now() < quiet_until_) return;
  if (!line_) line_.emplace();
  if (!line_->is_due()) return;
  line_->show(fmt::format("{}{}, {} of virtual time, {} of {} ended",
                          passes_ > 1 ? fmt::format("pass {}: ", passes_) : "",
                          count_of(events_, "event"), format_duration(time), ranks_ended_,
                          count_of(ranks_, "rank")));
}

}  // namespace ranksim::harness
