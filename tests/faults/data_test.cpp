#include <algorithm>
#include <bit>

#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

using Collective = std::function<Tensor(Rank&, const ProcessGroup&, const Tensor&)>;

/// Each takes 64 elements, and returns this rank's result.
const std::vector<Collective> collectives{
    [](Rank&, auto& world, auto& in) { return world.all_reduce(in), in; },
    [](Rank&, auto& world, auto& in) { return world.all_reduce(in, ReduceOp::max), in; },
    [](Rank&, auto& world, auto& in) { return world.reduce(in, 3, ReduceOp::min), in; },
    [](Rank&, auto& world, auto& in) { return world.broadcast(in, 0), in; },
    [](Rank&, auto& world, auto& in) {
      return world.all_reduce_coalesced({in.narrow(0, 5), in.narrow(5, 59)}), in;
    },
    [](Rank&, auto& world, auto& in) {
      return world.all_gather(in, in.narrow(16 * world.rank(), 16)), in;
    },
    [](Rank& self, auto& world, auto& in) {
      const Tensor out = self.zeros({16});
      return world.reduce_scatter(out, in, ReduceOp::avg), out;
    },
    [](Rank& self, auto& world, auto& in) {
      const Tensor out = self.zeros({64});
      return world.all_to_all(out, in), out;
    },
    [](Rank&, auto& world, auto& in) {
      if (world.rank() == 1) world.send(in, 2);
      if (world.rank() == 2) world.recv(in, 1);
      return in;
    }};

TEST(Corrupt, IsAFindingExactlyWhenAnOutputDiffersFromACleanRuns) {
  int swallowed = 0;
  int reported = 0;
  for (const Collective& collective : collectives) {
    const Program program = [&](Rank& self) {
      const Tensor input =
          self.tensor(counting(64, 1 + (1000 * self.rank())), {64}).to(DType::float32);
      self.output("result", collective(self, self.world(), input));
    };
    for (std::uint64_t seed = 0; seed < 30; ++seed) {
      Options options{
          .ranks = 4, .seed = seed, .algorithm = seed % 2 == 0 ? Algorithm::ring : Algorithm::tree};
      const Report clean = run(options, program);
      options.faults = {Fault::corrupt(1, 2)};
      const Report report = run(options, program);
      if (std::ranges::equal(clean.outputs, report.outputs, {}, &Output::bytes, &Output::bytes)) {
        ASSERT_TRUE(has_no_finding(report));
        ++swallowed;
      } else {
        ASSERT_TRUE(has_only(report, "corruption", {1, 2}));
        ++reported;
      }
    }
  }
  EXPECT_GT(swallowed, 10);
  EXPECT_GT(reported, 150);
}

/// The bits that are set in each of four tensors of zeros, which rank 0 sends to rank 1.
Ints bits_received_under(const Fault& fault) {
  Ints bits;
  run({.faults = {fault}}, [&](Rank& self) {
    for (int turn = 0; turn < 4; ++turn) {
      self.compute(1s);
      const Tensor tensor = self.zeros({100}, DType::uint8);
      self.rank() == 0 ? self.world().send(tensor, 1) : self.world().recv(tensor, 0);
      int count = 0;
      for (const auto byte : tensor.to_vector<std::uint8_t>()) count += std::popcount(byte);
      if (self.rank() == 1 || count > 0) bits.push_back(count);
    }
  });
  return bits;
}

TEST(Corrupt, FlipsOneBitOnTheWireOnceOrForAsLongAsItLasts) {
  EXPECT_EQ(bits_received_under(Fault::corrupt(0, 1).during_call(2)), (Ints{0, 1, 0, 0}));
  EXPECT_EQ(bits_received_under(Fault::corrupt(0, 1).at(1500ms).lasting(2s)), (Ints{0, 1, 1, 0}));
  EXPECT_EQ(bits_received_under(Fault::corrupt(1, 0)), (Ints{0, 0, 0, 0}));
}

TEST(Corrupt, IsNoFindingOnceEveryRankThatItReachedHasDiscardedIt) {
  const auto discarding_below = [](int rank) -> Program {
    return [rank](Rank& self) {
      const Tensor tensor = self.zeros({8}, DType::int32);
      self.world().broadcast(tensor, 0);
      self.discard(self.rank() < rank ? tensor : tensor.clone());
    };
  };
  const Options options{.ranks = 3, .faults = {Fault::corrupt(0, 1)}};

  expect_none(options, discarding_below(3));
  EXPECT_TRUE(contains(expect_only(options, discarding_below(2), "corruption", {0, 1}),
                       "the output of rank 2\n"));
}

TEST(Corrupt, TakesInTheDivergenceAndTheFailedCheckThatFollow) {
  const Program program = [](Rank& self) {
    const Tensor tensor = self.zeros({8}, DType::int32);
    self.world().broadcast(tensor, 0);
    self.expect_replicated(self.world(), tensor);
    if (ints_of(tensor) != Ints(8, 0)) self.fail("not zero");
  };
  const std::string text =
      expect_only({.faults = {Fault::corrupt(0, 1)}}, program, "corruption", {0, 1});

  EXPECT_TRUE(contains(text, "after it, rank 1: not zero"));
  EXPECT_TRUE(contains(text, "should be the same across world"));
}

TEST(Nan, GoesIntoOneElementOfTheFirstCallOnFloatsFromItsStart) {
  const Program program = [](Rank& self) {
    self.world().all_reduce(self.zeros({10}));
    self.world().all_reduce(self.zeros({10}, DType::int32));
    const Tensor gradient = self.zeros({10}, DType::bfloat16);
    self.world().all_reduce(gradient);
    if (std::ranges::count(floats_of(gradient), 0.0F) != 9) self.fail("not one NaN");
  };
  const std::string text = expect_only({.ranks = 3, .faults = {Fault::nan(1).during_call(2)}},
                                       program, "non_finite", {1});

  EXPECT_TRUE(contains(text, "rank 1 brought a NaN into all_reduce #3 on world"));
  EXPECT_TRUE(contains(text, "fault: nan: {rank: 1, during_call: 2}"));
}

TEST(Nan, HitsItsOwnCallThoughAnEarlierOneStillHasTheTensor) {
  const Program program = [](Rank& self) {
    const Tensor shard = self.zeros({4});
    const Work first = self.world().reduce_scatter_async(shard, self.zeros({8}));
    self.world().all_gather(self.zeros({8}), shard);
    first.wait();
  };

  EXPECT_TRUE(
      contains(expect_only({.faults = {Fault::nan(1).before_call(2)}}, program, "non_finite", {1}),
               "into all_gather #2"));
}

TEST(Corrupt, IsNotExcusedByDiscardingAnotherPartOfTheTensor) {
  const Program program = [](Rank& self) {
    const Tensor flat = self.zeros({8}, DType::int32);
    self.world().broadcast(flat.narrow(0, 4), 0);
    self.discard(flat.narrow(4, 4));
  };
  expect_only({.faults = {Fault::corrupt(0, 1)}}, program, "corruption", {0, 1});
}

}  // namespace
}  // namespace ranksim::tests
