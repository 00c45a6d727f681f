#include "core/context/rank_context.hpp"

#include <algorithm>
#include <ranksim/errors.hpp>

#include "core/platform/fault_hooks.hpp"
#include "core/support/assert.hpp"
#include "core/support/reject.hpp"
#include "core/support/text.hpp"

namespace ranksim::detail {
namespace {

[[gnu::tls_model("initial-exec")]] thread_local RankContext* current_context = nullptr;

}  // namespace

RankContext* RankContext::current() { return current_context; }
void RankContext::set_current(RankContext* context) { current_context = context; }

RankContext& RankContext::require(std::string_view name, Site site) {
  if (current_context == nullptr) {
    reject(site, "{}: expected a call from a rank's program, but no rank is running on this thread",
           name);
  }
  return *current_context;
}

void RankContext::note_uncaught(const Failure& failure) {
  if (!std::exchange(has_thrown_, true)) emit(ProgramThrew{&failure});
}

Duration RankContext::timeout_of(std::string_view name, const CallOptions& requested,
                                 Duration fallback) {
  if (requested.stream)
    reject(requested.site, "{}: expected no stream, since it is the host that waits here", name);
  const Duration timeout = requested.timeout.value_or(fallback);
  if (timeout <= Duration::zero()) {
    reject(requested.site, "{}: expected a timeout above zero, or no_timeout, got {}", name,
           format_duration(timeout));
  }
  return timeout;
}

// A poll sleeps for a share of the time that the work has taken so far. It sees the end soon
// enough, yet a loop that polls into a ten-minute timeout takes few turns.
Duration RankContext::next_poll(Duration since) const {
  constexpr Duration interval_min = std::chrono::microseconds(1);
  constexpr int interval_divisor = 16;
  return deadline_in(std::clamp((platform_->now() - since) / interval_divisor, interval_min,
                                platform_->pacing().poll_max));
}

void RankContext::pause_for(Duration duration, Site site) {
  RANKSIM_ASSERT(duration >= Duration::zero());
  const Duration end = deadline_in(duration);
  const WaitScope wait(*this,
                       {.reason = WaitBegan::Reason::compute, .site = site, .deadline = end});
  sleep_until(end);
}

void RankContext::compute(Duration duration, Site site) {
  const FaultHooks* const faults = job_->faults;
  if (faults == nullptr || duration == Duration::zero()) {
    pause_for(duration, site);
    return;
  }
  // The rank may turn slow, or recover, with part of the work done.
  const auto scaled = [](Duration time, double factor) {
    return factor == 1 || time == never
               ? time
               : from_nanoseconds(static_cast<double>(time.count()) * factor);
  };
  while (true) {
    const double factor = faults->slowdown(rank_);
    RANKSIM_ASSERT(factor > 0);
    const Duration end = deadline_in(scaled(duration, factor));
    const WaitScope wait(*this,
                         {.reason = WaitBegan::Reason::compute, .site = site, .deadline = end});
    park_until(end, [&] { return faults->slowdown(rank_) != factor; });
    if (platform_->now() >= end) return;
    if (end != never) duration = scaled(end - platform_->now(), 1 / factor);
  }
}

void RankContext::yield_to_others(Site site) {
  // 100 ns for each call, which is less than it would take on any real backend.
  constexpr Duration pause = std::chrono::microseconds(1);
  constexpr int calls_per_pause = 10;
  const bool needs_pauses = platform().pacing().needs_pauses;
  if (!needs_pauses) calls_since_park_ = 0;
  if (current_context != this || !needs_pauses || kernel_ != nullptr) return;
  pause_for(pause, site);
  calls_since_park_ = free_calls_max - calls_per_pause;
}

void RankContext::run_chores() {
  while (!chores_.empty()) {
    const Callback chore = chores_.front();
    chores_.erase(chores_.begin());
    chore();
  }
}

void RankContext::post(Callback chore) {
  chores_.push_back(chore);
  wake();
}

void RankContext::reject_in_kernel(Site site) {
  reject(site, "expected a kernel's body only to compute, but it waits, or makes a call");
}

void RankContext::sleep_until(Duration time) {
  const Exclusive exclusive(*platform_);
  park(time);
  park_until(time, [] { return false; });
}

WaitScope::WaitScope(const RankContext& context, WaitBegan wait)
    : context_(&context), exceptions_at_start_(std::uncaught_exceptions()) {
  context.require_no_kernel(wait.site);
  wait.unwinding = exceptions_at_start_ > 0;
  context.emit(wait);
}

WaitScope::~WaitScope() {
  context_->emit(WaitEnded{failed_ || std::uncaught_exceptions() > exceptions_at_start_});
}

void require_usable(const Handle& handle, std::string_view noun, std::string_view name, Site site) {
  const Resource* const resource = handle.get();
  if (resource == nullptr) {
    reject(site, "{}: expected a {}, but this handle {}", name, noun,
           handle.revoked() ? "has outlived its rank" : "is empty");
  }
  const RankContext& context = RankContext::require(name, site);
  if (!context.owns(*resource)) {
    reject(site, "{}: expected a {} of rank {}, but this one belongs to another rank; {}", name,
           noun, context.rank(), shared_variable_hint);
  }
}

void reject_formatted(Site site, fmt::string_view format, fmt::format_args arguments) {
  const std::string message = fmt::vformat(format, arguments);
  if (current_context != nullptr && !current_context->hides_errors())
    current_context->emit(UsageRejected{message, site});
  throw UsageError(message, site);
}

void Caller::reject_formatted(fmt::string_view format, fmt::format_args arguments) const {
  detail::reject(site, "{}: {}", name, fmt::vformat(format, arguments));
}

}  // namespace ranksim::detail
