#include <algorithm>

#include "tests/support/expectations.hpp"

// Valid programs on awkward clusters: whatever the buffers, the schedule and the mix of groups, no
// algorithm may deadlock or lose a byte.
namespace ranksim::tests {
namespace {

/// A call in flight, and what its output must become.
struct Pending {
  Work work;
  Tensor output;
  Ints expected;
};

int value(int rank, int index) { return (1000 * rank) + index; }

Ints generate(int count, const std::function<int(int)>& element) {
  Ints values = counting(count);
  std::ranges::transform(values, values.begin(), element);
  return values;
}

/// `plan` gives every member the same numbers.
Pending issue_at_random(Rank& self, const ProcessGroup& group, Random& plan) {
  const int ranks = group.size();
  const int rank = group.rank();
  const auto block = static_cast<int>(plan.below(40));
  const auto root = static_cast<int>(plan.below(static_cast<std::uint64_t>(ranks)));
  const auto own = [&](int count) { return self.tensor(counting(count, value(rank, 0)), {count}); };
  const auto total = [&](int index) { return (value(ranks - 1, 0) * ranks / 2) + (ranks * index); };
  const Ints gathered =
      generate(block * ranks, [&](int index) { return value(index / block, index % block); });
  const Tensor one = own(block);
  const Tensor all = own(block * ranks);

  switch (plan.below(9)) {
    case 0: return {group.all_reduce_async(all), all, generate(block * ranks, total)};
    case 1:
      return {group.reduce_async(one, root), one,
              rank == root ? generate(block, total) : counting(block, value(rank, 0))};
    case 2: return {group.broadcast_async(one, root), one, counting(block, value(root, 0))};
    case 3: return {group.all_gather_async(all, one), all, gathered};
    case 4:
      return {group.reduce_scatter_async(one, all), one,
              generate(block, [&](int index) { return total((rank * block) + index); })};
    case 5:
      return {group.gather_async(all, one, root), all,
              rank == root ? gathered : counting(block * ranks, value(rank, 0))};
    case 6:
      return {group.scatter_async(one, all, root), one, counting(block, value(root, rank * block))};
    case 7:
      return {group.all_to_all_async(all, own(block * ranks)), all,
              generate(block * ranks, [&](int index) {
                return value(index / block, (rank * block) + (index % block));
              })};
    default: break;
  }
  const int source = (rank + ranks - root) % ranks;
  const auto shift = [&] {
    group.send(own(block), (rank + root) % ranks);
    group.recv(one, source);
  };
  return {group.batch_async(shift), one, counting(block, value(source, 0))};
}

void random_program(Rank& self, std::uint64_t seed) {
  std::vector<ProcessGroup> groups{self.world()};
  for (const std::uint64_t colors : {2U, 3U}) {
    const auto color = static_cast<int>(self.random().below(colors));
    groups.push_back(self.world()
                         .split(color, static_cast<int>(self.random().below(4)))
                         .value_or(ProcessGroup()));
  }
  Random plan(seed);
  std::vector<Pending> pending;
  for (int call = 0; call < 25; ++call) {
    self.compute(Duration(self.random().below(30'000)));
    pending.push_back(issue_at_random(self, groups[plan.below(groups.size())], plan));
    if (plan.below(4) == 0) pending.back().work.wait();
  }
  for (const auto& [work, output, expected] : pending) {
    work.wait();
    EXPECT_EQ(ints_of(output), expected);
  }
}

TEST(RandomPrograms, GiveExactResultsAndNoFinding) {
  for (std::uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    Random random(seed, 1);
    const Options options{.ranks = 1 + static_cast<int>(random.below(12)),
                          .seed = seed,
                          .timeout = no_timeout,
                          .algorithm = static_cast<Algorithm>(random.below(3)),
                          .cluster = {.ranks_per_host = 1 + static_cast<int>(random.below(5)),
                                      .jitter = random.uniform() * 5,
                                      .socket_buffer = std::int64_t{3} << random.below(12)},
                          .store = static_cast<StoreHost>(random.below(2)),
                          .strict = true};
    run_test(options, [&](Rank& self) { random_program(self, seed); });
  }
}

}  // namespace
}  // namespace ranksim::tests
