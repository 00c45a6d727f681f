#pragma once

#include "dumps/stops.hpp"

namespace ranksim::dumps {

/// One way to fill in what the dumps leave open, for a scenario to act out. Ranks that it does not
/// mention have returned.
struct Reading {
  /// It leaves out the ranks that wait only for unknown ones, which are then unknown too.
  static Reading of(const Stops& recorded, std::vector<int> hung);

  std::vector<int> waiters() const;

  /// Disputes come first, and then the calls that wait for a rank in no call.
  std::vector<Blockage> blockages{};
  /// They have stopped for good, outside any call.
  std::vector<int> hung{};
  /// They are waited for, but nothing can be said of them. They get no vote, and no blame.
  std::vector<int> unknown{};
  bool lets_awaited_ranks_return = false;
};

}  // namespace ranksim::dumps
