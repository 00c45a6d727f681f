#pragma once

#include <ranksim/options.hpp>
#include <vector>

#include "core/model/event.hpp"
#include "core/model/faults.hpp"

namespace ranksim::harness {

struct FiredFault {
  Fault::Kind kind() const { return fault.kind(); }
  const detail::FaultType& type() const { return detail::type_of(fault); }
  bool hits(int rank) const;
  /// How many of those ranks it hits.
  std::size_t hits_among(const std::vector<int>& some) const;
  /// Whether it was in force at any time from `from` to `to`.
  bool overlaps(Duration from, Duration to) const { return began <= to && end >= from; }

  Fault fault;
  std::size_t origin;
  std::vector<int> ranks;
  Duration began;
  Duration end;
  /// Whether a write was on its way to a store when it began.
  bool met_writes;
  /// How a real process died that no fault had struck. Empty otherwise.
  std::string accident;
};

/// The faults that have fired, in order.
class FaultState {
 public:
  void record(const detail::FaultFired& fired, Duration time, const Options& options,
              bool met_writes);

  const std::vector<FiredFault>& all() const { return fired_; }
  const FiredFault& operator[](std::size_t number) const { return fired_.at(number); }

 private:
  std::vector<FiredFault> fired_;
};

}  // namespace ranksim::harness
