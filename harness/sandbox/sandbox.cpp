#include "harness/sandbox/sandbox.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <ranksim/errors.hpp>

#include "core/support/assert.hpp"
#include "emulator/scheduler/steering.hpp"
#include "harness/sandbox/child.hpp"
#include "posix/processor.hpp"

namespace ranksim::harness {
namespace {

/// Bounds the returns that are kept while an earlier task is still out.
constexpr std::uint64_t lead_max = 4096;

/// Each takes two descriptors. The caller keeps half of them all.
int children_max() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return static_cast<int>(std::clamp<rlim_t>(descriptors.rlim_cur / 4, 1, lead_max));
}

void await_any(const std::map<std::uint64_t, Child>& children) {
  std::vector<pollfd> descriptors;
  for (const auto& [index, child] : children) child.add_descriptors(descriptors);
  poll(descriptors.data(), descriptors.size(), static_cast<int>(Child::check_interval.count()));
}

}  // namespace

std::uint64_t seed_of_run(std::uint64_t first, std::uint64_t run) {
  using emulator::Steering;
  const std::uint64_t seed = first + run + (run % 4 == 0 ? 0 : first_wild_seed);
  // The neighbours of a steered seed would steer at nothing.
  return run > 0 && Steering::is_in(seed) ? seed - Steering::first_seed : seed;
}

Outcome Return::outcome(const Options& options) const {
  Outcome result = outcome_from(bytes);
  result.report.ranks = options.ranks;
  result.report.seed = options.seed.value_or(0);
  result.report.expectation = options.expect;
  return result;
}

void run_apart(std::uint64_t count,
               const std::function<std::string(std::uint64_t, const ChildHandle&)>& task,
               const std::function<bool(std::uint64_t, Return)>& take, const ChildLimits& limits,
               TaskOrder* order) {
  const int jobs = std::min(limits.jobs == 0 ? posix::count_cores() : limits.jobs, children_max());
  std::map<std::uint64_t, Child> children;
  std::map<std::uint64_t, Return> returns;
  std::uint64_t started = 0;
  std::uint64_t taken = 0;
  while (taken < count) {
    const std::uint64_t end = taken + std::min(count - taken, lead_max);
    for (; started < end && std::ssize(children) < jobs; ++started) {
      const std::optional<std::uint64_t> index = order != nullptr ? order->next(end) : started;
      if (!index) break;
      children.try_emplace(
          *index, [&](const ChildHandle& child) { return task(*index, child); }, limits);
    }
    RANKSIM_ASSERT(!children.empty());
    await_any(children);
    for (auto child = children.begin(); child != children.end();) {
      if (std::optional<Return> result = child->second.check()) {
        if (order != nullptr) order->hear(child->first, *result);
        returns.emplace(child->first, *std::move(result));
        child = children.erase(child);
      } else {
        ++child;
      }
    }
    while (auto next = returns.extract(taken)) {
      if (next.mapped().kind == Return::Kind::threw) throw Error(next.mapped().bytes);
      if (next.mapped().kind == Return::Kind::refused) throw UsageError(next.mapped().bytes);
      if (!take(taken++, std::move(next.mapped()))) return;
    }
  }
}

Return run_apart(const ChildTask& task, const ChildLimits& limits) {
  Return only{Return::Kind::gave_up};
  run_apart(
      1, [&](std::uint64_t, const ChildHandle& child) { return task(child); },
      [&](std::uint64_t, Return result) {
        only = std::move(result);
        return true;
      },
      limits);
  return only;
}

Outcome carry_out_apart(const Options& options, const detail::Program& program, Duration patience) {
  const ChildTask task = [&](const ChildHandle& child) {
    return to_bytes(carry_out(options, program, {.pulse = child.pulse()}));
  };
  return run_apart(task, {.patience = patience}).outcome(options);
}

}  // namespace ranksim::harness
