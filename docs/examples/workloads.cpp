// A `ranksim` command that also knows the programs of the examples that need C++.
#include <ranksim/cli.hpp>
#include <ranksim/ranksim.hpp>
#include <ranksim/scenario.hpp>

namespace {

void empty_batch(ranksim::Rank& self) {
  if (self.rank() == 1) throw std::invalid_argument("the batch is empty");
  self.world().barrier();
}

void leaked_global(ranksim::Rank& self) {
  static int steps_taken = 0;
  if (self.rank() == 1) self.compute(std::chrono::milliseconds(++steps_taken));
}

}  // namespace

int main(int argc, char** argv) {
  ranksim::register_workload("empty_batch", [](auto&) { return empty_batch; });
  ranksim::register_workload("leaked_global", [](auto&) { return leaked_global; });
  ranksim::register_workload("count", [](ranksim::WorkloadParameters& parameters) {
    return [width = parameters.integer("width", 1)](ranksim::Rank& self) {
      self.world().all_reduce(self.full({width}, 1));
    };
  });
  return ranksim::cli_main(argc, argv);
}
