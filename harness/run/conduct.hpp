#pragma once

#include <functional>
#include <vector>

#include "core/model/event.hpp"

namespace ranksim::emulator {
class Controls;
class Pulse;
}  // namespace ranksim::emulator

namespace ranksim::harness {

class Ledger;
struct Outcome;

/// Follows a run for some other purpose than judging it.
class Watcher {
 public:
  virtual ~Watcher() = default;
  /// `number` counts from 1. The ledger has just recorded the event.
  virtual void watch(const detail::Event& event, std::uint64_t number, const Ledger& ledger) = 0;
};

/// How to carry out a run, beyond its options. None of it changes the run.
struct Conduct {
  std::vector<Watcher*> watchers{};
  /// In the emulator, it also hears the rehearsals that random faults and `nondeterminism` take.
  emulator::Pulse* pulse = nullptr;
  /// In the emulator, it points to the run's for as long as there are events.
  emulator::Controls** controls = nullptr;
};

/// A run that can be made any number of times.
using Performance = std::function<Outcome(const Conduct&)>;

}  // namespace ranksim::harness
