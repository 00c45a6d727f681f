#pragma once

#include <string>

#include "core/model/event.hpp"

namespace ranksim::real {

/// Hears a run's events, in one process of the job.
class Referee : public detail::EventSink {
 public:
  /// What it makes of them, as bytes for all the others.
  virtual std::string conclude() = 0;
};

}  // namespace ranksim::real
