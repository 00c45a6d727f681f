#pragma once

#include <ranksim/range.hpp>

#include "core/context/rank_context.hpp"
#include "real/sockets/platform.hpp"

namespace ranksim::real {

inline constexpr int store_backlog = 4096;

/// The part of a run that one process supervises, and what its ranks need to know.
struct Posting {
  Duration now() const { return monotonic_time() - epoch; }

  const Options* options;
  const detail::Program* program;
  Range ranks;
  Address store;
  /// The monotonic time at which the run began.
  Duration epoch;
  int restarts = 0;
  int first_attempt = 0;
  Reach reach{};
  std::string run_name{};
  /// Set under a launcher.
  std::optional<int> local_rank{};
  bool has_foreign_store = false;
};

}  // namespace ranksim::real
