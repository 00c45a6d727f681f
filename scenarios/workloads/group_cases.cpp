#include "scenarios/workloads/built_in.hpp"

namespace ranksim::scenarios {
namespace {

void expect_value(Rank& self, const Tensor& tensor, int expected, Site site = Site::here()) {
  const int actual = tensor.to_vector<int>().at(0);
  if (actual != expected)
    self.fail("got " + std::to_string(actual) + ", expected " + std::to_string(expected), site);
}

}  // namespace

// PyTorch's roots are world ranks, and the original passed a group rank. Ours are group ranks, so
// this is its mirror image: it too works only in the group that has rank 0.
Program root_in_world_numbering(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    const ProcessGroup pair = self.world().split(self.rank() / 2, 0).value();
    const int first_member = pair.members().front();
    const Tensor plan = self.full({1}, self.rank());
    try {
      pair.broadcast(plan, fixed ? 0 : first_member);
      expect_value(self, plan, first_member);
    } catch (const std::exception&) {
      self.compute(std::chrono::milliseconds(1));  // It falls back on a plan of its own.
    }
  };
}

Program groups_made_apart(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    std::optional<ProcessGroup> own;
    for (int first = 0; first + 1 < self.size(); first += 2) {
      const bool is_member = self.rank() / 2 == first / 2;
      if (!is_member && !fixed) continue;
      const std::optional<ProcessGroup> pair = self.world().new_group({first, first + 1});
      if (is_member) own = pair;
    }
    if (!own) return;
    const Tensor count = self.full({1}, 1);
    own->all_reduce(count);
    expect_value(self, count, 2);
  };
}

Program peer_killed(WorkloadParameters& parameters) {
  return [fixed = parameters.flag("fixed", false)](Rank& self) {
    constexpr int steps = 5;
    const Tensor step = self.zeros({1}, DType::int32);
    bool has_regrouped = false;
    while (has_regrouped || step.to_vector<int>()[0] < steps) {
      try {
        // One survivor may have finished the step that failed on another.
        if (has_regrouped) {
          const Tensor earliest = step.clone();
          self.world().all_reduce(earliest, ReduceOp::min);
          step.copy_from(earliest);
          has_regrouped = false;
        }
        self.compute(std::chrono::milliseconds(5));
        const Tensor gradient = self.full({1024}, 1);
        self.world().all_reduce(gradient);
        expect_value(self, gradient, self.world().size());
        step.add(1);
      } catch (const CommError&) {
        if (!fixed) throw;
        self.regroup();
        has_regrouped = true;
      }
    }
  };
}

}  // namespace ranksim::scenarios
