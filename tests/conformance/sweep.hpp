#pragma once

#include <ostream>

#include "tests/support/expectations.hpp"

// The conformance suite uses the public API alone, and its ranks share no variable, so that every
// backend can run it.
namespace ranksim::tests {

struct World {
  int ranks;
  Algorithm algorithm = Algorithm::automatic;
  int ranks_per_host = 8;

  Options options() const {
    return {.ranks = ranks, .algorithm = algorithm, .cluster = {.ranks_per_host = ranks_per_host}};
  }

  /// For a test that does on purpose what that check looks for.
  Options without(const std::string& check) const {
    Options lenient = options();
    lenient.checks.drop = {check};
    return lenient;
  }

  friend std::ostream& operator<<(std::ostream& out, const World& world) {
    constexpr std::array names{"auto", "ring", "tree"};
    return out << world.ranks << "_ranks_" << names.at(static_cast<std::size_t>(world.algorithm));
  }
};

class Sweep : public ::testing::TestWithParam<World> {};

/// One rank, two, and odd counts on uneven hosts.
inline auto rank_counts() {
  return ::testing::Values(World{1}, World{2}, World{3}, World{7, Algorithm::automatic, 3});
}

}  // namespace ranksim::tests
