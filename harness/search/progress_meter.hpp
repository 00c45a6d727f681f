#pragma once

#include <chrono>
#include <optional>

#include "emulator/emulator.hpp"
#include "harness/search/status_line.hpp"

namespace ranksim::harness {

/// Shows on a terminal how far a long emulated run has come. A short one shows nothing.
class ProgressMeter final : public emulator::Pulse {
 public:
  /// A run is long once it has taken `quiet_time`, or a million events.
  explicit ProgressMeter(Duration quiet_time = std::chrono::seconds(1))
      : quiet_until_(std::chrono::steady_clock::now() + quiet_time) {}

  void begin(int ranks) override;
  void observe(const detail::Event& event) override;
  void observe_burst(const detail::Burst& burst, detail::Burst::Phase phase,
                     Duration time) override;
  void wipe() { line_.reset(); }

 private:
  void look(Duration time);

  std::chrono::steady_clock::time_point quiet_until_;
  std::optional<StatusLine> line_;
  int passes_ = 0;
  int ranks_ = 0;
  int ranks_ended_ = 0;
  std::int64_t events_ = 0;
  std::int64_t next_look_ = 0;
};

}  // namespace ranksim::harness
