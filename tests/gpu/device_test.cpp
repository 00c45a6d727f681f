#include <cmath>

#include "tests/real/real_support.hpp"

// The CUDA device against the host's. These need only the public API, so they run on a real GPU
// too.
namespace ranksim::tests {
namespace {

Report on_gpu(const Program& program, int ranks = 1) {
  return run_on(Backend::nccl, {.ranks = ranks, .algorithm = Algorithm::ring, .share_gpu = true},
                program);
}

Report on_host(const Program& program, int ranks = 1) {
  return run({.ranks = ranks, .algorithm = Algorithm::ring}, program);
}

void expect_same_bits(const Program& program, int ranks = 1) {
  EXPECT_TRUE(have_equal_outputs(on_gpu(program, ranks), on_host(program, ranks)));
}

void expect_near(const Program& program, double tolerance, int ranks = 1) {
  const Report actual = on_gpu(program, ranks);
  const Report expected = on_host(program, ranks);
  ASSERT_TRUE(has_no_finding(actual));
  ASSERT_FALSE(expected.outputs.empty());
  ASSERT_EQ(actual.outputs.size(), expected.outputs.size());
  for (std::size_t index = 0; index < actual.outputs.size(); ++index) {
    EXPECT_TRUE(are_near(actual.outputs[index].to_vector<double>(),
                         expected.outputs[index].to_vector<double>(), tolerance, tolerance))
        << actual.outputs[index].name << ", output " << index;
  }
}

TEST(CudaDevice, CastsFillsAddsAndMultipliesWithTheHostsBits) {
  expect_same_bits([](Rank& self) {
    const Tensor values = random_tensor({300}, 1).mul(90);
    values.narrow(0, 3).copy_from(self.tensor({HUGE_VAL, -0.0, 1e-7}, {3}));
    for (const DType from : all_dtypes) {
      for (const DType to : all_dtypes) self.output("cast", values.to(from).to(to));
      const Tensor finite = values.narrow(1, 299).to(from);
      self.output("sum", finite.clone().add(finite).add(1));
      self.output("product", finite.clone().mul(finite).mul(1));
      self.output("filled", finite.clone().narrow(3, 5).fill(1));
    }
  });
}

TEST(CudaDevice, CopiesBetweenViewsThatOverlap) {
  expect_same_bits([](Rank& self) {
    const Tensor values = self.tensor(counting(9), {9});
    values.narrow(0, 6).copy_from(values.narrow(2, 6));
    values.narrow(3, 6).copy_from(values.narrow(0, 6));
    self.output("values", values);
    self.output("empty", self.zeros({0}).clone().add(1));
  });
}

// The long shapes take several lanes, and several levels of partial sums.
TEST(CudaDevice, SumsAlongEveryAxisOfAnyShape) {
  expect_near(
      [](Rank& self) {
        for (const Shape& shape :
             {Shape{70'001}, Shape{3, 2049, 5}, Shape{1100, 40}, Shape{0, 3}}) {
          for (int dim = 0; dim < std::ssize(shape); ++dim) {
            const MeanStd moments = mean_std(random_tensor(shape, 2).add(5), {.dim = dim});
            self.output("mean", moments.mean);
            self.output("std", moments.std);
            self.output("gradient", moments.backward(moments.std, moments.mean));
          }
        }
      },
      1e-11);
}

TEST(CudaDevice, ReadsAndRoundsNarrowFloatsAsTheHostDoes) {
  expect_same_bits([](Rank& self) {
    for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32}) {
      // Sums of these are exact in any order.
      const Tensor samples = random_tensor({512, 3}, 3).to(DType::float8_e4m3).to(dtype);
      const MeanVar moments = mean_var(samples);
      self.output("mean", moments.mean);
      self.output("var", moments.var);
      self.output("gradient", moments.backward(moments.var, moments.mean));
    }
  });
}

TEST(CudaDevice, CutsPiecesOfBytesAndOfWords) {
  expect_same_bits(
      [](Rank& self) {
        const Layout layout(Mesh(self.world(), {2}), {3, 7}, {-1, 0});
        for (const DType dtype : {DType::int8, DType::float16, DType::float64}) {
          const Tensor piece = layout.shard(self.tensor(counting(21), {3, 7}).to(dtype));
          self.output("piece", piece);
          self.output("whole", layout.gather(piece));
        }
      },
      2);
}

TEST(PinnedProfile, GivesTheEmulatorsBits) {
  for (const int ranks : {1, 3, 4}) {
    const Scenario scenario = load_scenario(shipped("ring_bits"), {.ranks = ranks});
    expect_same_bits(scenario.program, ranks);
  }
}

TEST(PinnedProfile, HoldsForCoalescedUnevenAndBatchedCalls) {
  expect_same_bits(
      [](Rank& self) {
        const ProcessGroup world = self.world();
        auto seed = static_cast<std::uint64_t>(self.rank()) * 100;
        const auto random = [&](std::int64_t count) {
          return random_tensor({count}, ++seed, DType::bfloat16);
        };
        const std::vector<Tensor> parts{random(37), random(90), random(5), random(64),
                                        random(self.rank() * std::int64_t{9})};
        world.all_reduce_coalesced({parts[0], parts[1]}, ReduceOp::avg);
        world.batch([&] {
          world.all_reduce(parts[2]);
          world.all_reduce(parts[3], ReduceOp::premul_sum(0.1 * (self.rank() + 1)));
        });
        world.reduce_scatter(parts[4], std::vector{random(0), random(9), random(18)});
        for (const Tensor& part : parts) self.output("part", part);
      },
      3);
}

class Workload : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Workload,
                         ::testing::Values("ddp", "sharded_came", "pipeline", "moe", "elastic"),
                         [](const auto& test) { return test.param; });

TEST_P(Workload, EndsWithinRoundingOfTheEmulator) {
  const std::string text =
      "{ranks: 4, workload: {epochs: 1, dtype: float64, name: " + GetParam() + "}}";
  expect_near(parse_scenario(text, "test.yaml").program, 1e-11, 4);
}

}  // namespace
}  // namespace ranksim::tests
