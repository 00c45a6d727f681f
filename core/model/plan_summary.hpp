#pragma once

#include <string>

#include "core/model/tuning_words.hpp"

namespace ranksim::detail {

/// What a report says of a call's plan. For a coalesced call, it is that of the largest tensor.
struct PlanSummary {
  /// "Ring, LL, 2 channels".
  std::string describe() const;

  Scheme scheme = Scheme::ring;
  Protocol protocol = Protocol::simple;
  int channels = 1;
  int ranks = 1;
  /// Its rings and trees are those of a log.
  bool is_logged = false;
  /// NCCL's variables as the rank has them, which all members must have alike: "NCCL_ALGO=ring".
  std::string variables{};
};

}  // namespace ranksim::detail
