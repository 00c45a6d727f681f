#pragma once

#include <ranksim/errors.hpp>
#include <string>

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

/// Why a rank could not start. It ends the run, with no report.
struct Refusal {
  [[noreturn]] void raise() const {
    if (is_too_few_places) throw TooFewPlaces(message);
    throw BackendUnavailableError(message);
  }

  std::string message{};
  bool is_too_few_places = false;
};

}  // namespace ranksim::real
