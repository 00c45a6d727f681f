#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "emulator/emulator.hpp"
#include "harness/sandbox/sandbox.hpp"

namespace ranksim::harness {

/// What a forked run leaves in shared memory as it goes, so that it is known even if the run dies.
struct Heartbeat {
  /// Of a run that has ended here in this finding, which gets the culprit and its line. It lacks
  /// what only the options say.
  Outcome outcome_with(Finding finding) const;

  std::atomic<std::uint64_t> beats = 0;
  /// Whether a rank's own code has had control since the last beat.
  std::atomic<bool> is_in_program = false;
  /// How it has ended, if it was able to say.
  Return::Kind ending = Return::Kind::died;

  // Of the emulation in progress, which may be a rehearsal.
  std::uint64_t events = 0;
  std::uint64_t digest = 0;
  Duration time{};
  int rank = detail::no_rank;
  int line = 0;
  std::array<char, 1024> file{};
  /// An Outcome with the faults that have fired, or as many as fit.
  std::array<char, 8192> faults{};
  std::size_t faults_size = 0;
};

/// Keeps a Heartbeat, in the child.
class HeartbeatWriter final : public emulator::Pulse {
 public:
  /// After `events_max` events in one emulation, it ends the process.
  HeartbeatWriter(Heartbeat& heartbeat, std::uint64_t events_max)
      : heartbeat_(&heartbeat), events_max_(events_max) {}

  void begin(int ranks) override;
  void observe(const detail::Event& event) override;

 private:
  void note_place(const detail::Event& event);
  void note_fault(const Fault& fault);

  Heartbeat* heartbeat_;
  std::uint64_t events_max_;
  std::vector<Site> last_sites_;
  const char* file_shown_ = nullptr;
  Outcome fired_;
  bool is_full_ = false;
};

}  // namespace ranksim::harness
