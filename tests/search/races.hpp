#pragma once

#include <vector>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {

/// A program with a race that a healthy cluster all but never loses, and the same program mended.
struct Race {
  Program program(bool is_fixed) const {
    return [this, is_fixed](Rank& self) { body(self, is_fixed); };
  }

  std::string name;
  int ranks;
  std::string finding;
  void (*body)(Rank& self, bool is_fixed);
};

const std::vector<Race>& planted_races();

}  // namespace ranksim::tests
