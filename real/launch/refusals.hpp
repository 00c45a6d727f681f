#pragma once

#include <ranksim/errors.hpp>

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

}  // namespace ranksim::real
