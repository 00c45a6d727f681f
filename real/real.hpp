#pragma once

#include <ranksim/errors.hpp>

#include "core/rank/rank_context.hpp"

namespace ranksim::real {

/// The job has fewer processes, or the host fewer GPUs, than the run has ranks.
class TooFewPlaces : public BackendUnavailableError {
 public:
  using BackendUnavailableError::BackendUnavailableError;
};

/// The run asks for something that only the emulator can do, or only a job without a launcher.
class Unsupported : public UsageError {
 public:
  using UsageError::UsageError;
};

/// Hears a run's events, in one process of the job.
class Referee : public detail::EventSink {
 public:
  /// What it makes of them, as bytes for all the others.
  virtual std::string conclude() = 0;
};

/// Throws Unsupported for a fault that the backend cannot inject here, or restarts that it cannot
/// make.
void validate_faults(const Options& options);

/// Runs the program on the `tcp` or `nccl` backend, with a process for each rank: all of them if
/// this process is alone, and its own if a launcher has started it. Returns the referee's bytes.
/// `options` and its faults must be valid.
std::string run(const Options& options, const detail::Program& program, Referee& referee);

/// Serves a store until the process is killed.
[[noreturn]] void serve_store(const Address& address,
                              const std::function<void(const Address&)>& on_listening);

}  // namespace ranksim::real
