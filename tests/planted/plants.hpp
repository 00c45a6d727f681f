#pragma once

#include <set>

#include "tests/planted/generator.hpp"

namespace ranksim::tests {

/// One kind of bug or fault, which is planted at a rank and an op that it `fits`.
struct Plant {
  using Fits = std::function<bool(const Script&, const Slip&)>;

  std::string name;
  /// Any of these is right. With none, the run must have no finding.
  std::set<std::string> findings;
  Slip::Kind slip = Slip::Kind::none;
  Fits fits = [](auto&, auto&) { return true; };
  std::function<Fault(const Script&, const Slip&, std::int64_t call)> fault = nullptr;
  /// The ranks that nothing in the run tells from the culprit, such as the other end of its send.
  std::function<std::vector<int>(const Script&, const Slip&)> twins = nullptr;
  Duration epilogue{};
};

const std::vector<Plant>& plants();

}  // namespace ranksim::tests
