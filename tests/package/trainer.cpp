#include <iostream>
#include <ranksim/cli.hpp>
#include <ranksim/scenario.hpp>

int main(int argc, char** argv) {
  ranksim::register_workload("count", [](ranksim::WorkloadParameters& parameters) {
    return [width = parameters.integer("width", 1)](ranksim::Rank& self) {
      std::cout << "counting\n";  // With --json, this must not reach standard output.
      const ranksim::Tensor ones = self.full({width}, 1);
      self.world().all_reduce(ones);
      self.output("ranks", ones);
    };
  });
  return ranksim::cli_main(argc, argv);
}
