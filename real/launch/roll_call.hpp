#pragma once

#include <ranksim/store.hpp>

#include "real/launch/job_environment.hpp"

namespace ranksim::real {

/// For the calls that ranksim itself makes at a store, which have no line to report.
inline constexpr CallOptions unsited{.site = {}};

/// What the processes of a launcher's job agree on as they start.
struct Roll {
  int attempt = 0;
  /// A job may run several programs, one after the other. These are the runs of the earlier ones.
  std::int64_t runs_before = 0;
};

/// Waits for all processes. Each agent counts only the restarts that its own workers have caused,
/// and the store may have the keys of earlier attempts, so neither can say which attempt this is.
Roll call_the_roll(const Store& store, const JobEnvironment& job);

// For the first process. If a run has begun and not ended, those that come next have restarted.
void note_run_begun(const Store& store);
void note_run_ended(const Store& store, std::int64_t run);

}  // namespace ranksim::real
