#pragma once

#include "harness/search/lead_finder.hpp"

namespace ranksim::harness {

/// Picks steered seeds by what earlier runs have shown.
///
/// It follows leads: most of all those that would reverse an order that has been seen only one way
/// round, as in race-directed testing (Sen, PLDI 2008). If a steered run comes to a new state, its
/// leads are followed on top of its own steering, as a fuzzer builds on an input with new coverage.
/// That reaches bugs for which several things must be out of order.
class Guide {
 public:
  /// One that is not the first of its search strays more, so as not to repeat the others.
  Guide(Random random, bool is_first) : random_(random), is_first_(is_first) {}

  void learn(std::uint64_t seed, bool has_passed, const Sightings& sightings);
  /// Nothing if no lead is worth more than a random seed.
  std::optional<std::uint64_t> suggest();

 private:
  struct Attempt {
    emulator::Steering steering;
    std::uint64_t aim;
  };

  /// The leads of one family. The cheapest target is tried next, and each try makes it dearer.
  struct Target {
    int cost;
    int tries = 0;
    std::vector<Attempt> untried{};
  };

  void add(std::uint64_t key, int cost, emulator::Steering steering, const Lead& lead);
  Target* cheapest();

  Random random_;
  bool is_first_;
  std::unordered_set<std::uint64_t> states_;
  std::unordered_set<std::uint64_t> orders_;
  /// Steerings, as their seeds without salt.
  std::unordered_set<std::uint64_t> tried_;
  /// In the order found, since no choice may depend on the value of a hash.
  std::vector<Target> targets_;
  std::unordered_map<std::uint64_t, std::size_t> places_;
};

}  // namespace ranksim::harness
