#pragma once

#include <atomic>

#include "core/context/rank_context.hpp"

namespace ranksim::detail::store {
class Service;
}

namespace ranksim::emulator {

/// What a rank takes before it has any tensor: its stack's touched pages and its records. With
/// sockets it takes twice as much.
inline constexpr std::int64_t bytes_per_rank = 10 << 10U;

/// A debugger's hold on a run in progress.
class Controls {
 public:
  virtual ~Controls() = default;

  /// Null if the rank's process has ended.
  virtual const detail::RankContext* context_of(int rank) = 0;
  virtual const detail::store::Service& launcher_store() const = 0;
};

/// Hears every event, and those of the run without faults that random ones are picked from.
class Pulse : public detail::EventSink {
 public:
  /// Before the first event of each.
  virtual void begin(int ranks) = 0;
};

/// Ways to follow a run, and to stop it. Each may be null.
struct Probes {
  Pulse* pulse = nullptr;
  /// Points to the run's for as long as there are events.
  Controls** controls = nullptr;
  /// Once it is not 0, the run stops as interrupted.
  const std::atomic<int>* interruption = nullptr;
};

/// From now on, a rank that exits, crashes or spins takes the whole process with it.
void leave_mishaps_alone();
/// For a signal handler that has set an `interruption`, in case a rank is spinning.
void hurry();

/// Runs the program on every rank, on this thread, until all have ended, nothing can move, or a
/// limit is reached. All that happens goes to `events`. `options` must be valid. Throws UsageError
/// if the tensors pass `limits.memory`.
void run(const Options& options, std::uint64_t seed, const detail::Program& program,
         detail::EventSink& events, const Probes& probes = {});

/// `Options::faults`, with the seed's picks in the place of each random one. With these for its
/// faults, the seed gives the same run.
std::vector<Fault> pick_faults(const Options& options, std::uint64_t seed,
                               const detail::Program& program, const Probes& probes = {});

}  // namespace ranksim::emulator
