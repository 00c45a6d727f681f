#pragma once

#include <functional>
#include <ranksim/ranksim.hpp>
#include <vector>

namespace ranksim::tests {

/// A program with a race that a healthy cluster all but never loses, and the same program mended.
struct Race {
  std::function<void(Rank&)> program(bool is_fixed) const {
    return [this, is_fixed](Rank& self) { body(self, is_fixed); };
  }

  std::string name;
  int ranks;
  std::string finding;
  void (*body)(Rank& self, bool is_fixed);
};

/// Steps whose calls and keys have nothing to do with any race.
void train_a_little(Rank& self, int steps);

const std::vector<Race>& planted_races();
/// No rule of the guide's was made for these. One that leads to a rule joins the planted ones.
const std::vector<Race>& held_out_races();

}  // namespace ranksim::tests
