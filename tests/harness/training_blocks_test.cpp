#include <cmath>

#include "tests/support/came_model.hpp"
#include "tests/support/expectations.hpp"

// What the emulator sees of the training blocks: their calls, their findings and their failures.
namespace ranksim::tests {
namespace {

/// The most calls that any rank makes, by the first at which a crash finds nothing to strike.
int calls_of(const Program& program) {
  for (int calls = 0;; ++calls) {
    Options options{.ranks = 6, .timeout = 1s};
    for (int rank = 0; rank < options.ranks; ++rank)
      options.faults.push_back(Fault::crash(rank).before_call(calls + 1));
    if (run(options, program).faults.empty()) return calls;
  }
}

TEST(CameStep, MakesThreeCallsForFiftyParameters) {
  const Program step = [](Rank& self) {
    CameModel(Mesh(self.world(), {3, 2}), 50, {.lr = 1e-3}).train(0, 1);
  };
  EXPECT_EQ(calls_of(step), 3);
}

TEST(CameStep, MakesFewerWhereLessIsSplit) {
  const auto calls_for = [](const Shape& shape, const Ints& tensor_map) {
    return calls_of([&](Rank& self) {
      const Mesh mesh(self.world(), {3, 2});
      const Layout layout(mesh, shape, tensor_map);
      Came came(mesh, {.lr = 1});
      came.add(self.zeros(layout.piece_shape()), layout);
      came.step({self.full(layout.piece_shape(), 1)});
    });
  };
  EXPECT_EQ(calls_for({6, 6}, {-1, -1}), 0);
  EXPECT_EQ(calls_for({6}, {0}), 1);
  EXPECT_EQ(calls_for({6, 6, 3, 3}, {1, 0, -1, -1}), 1);
}

TEST(CameStep, SendsAMatrixsRowsAndColumnsAndNotItsElements) {
  const Program program = [](Rank& self) {
    if (self.rank() == 5) {
      for (const std::int64_t doubles : {5 + 7 + 1, 1, 5 + 7 + 1})
        self.world().all_reduce(self.zeros({doubles}, DType::float64));
      return;
    }
    CameModel(Mesh(self.world(), {3, 2}), 1, {.lr = 1e-3}).train(0, 1);
  };
  expect_none({.ranks = 6}, program);
}

TEST(CameStep, ThatFailsHasChangedNothing) {
  for (int round = 1; round <= 3; ++round) {
    const Options options{
        .ranks = 6, .timeout = 1s, .faults = {Fault::crash(4).before_call(3 + round)}};
    run_test(options, [](Rank& self) {
      CameModel model(Mesh(self.world(), {3, 2}), 4, {.lr = 1e-3});
      model.train(0, 1);
      const Came::State before = model.came.state();
      const Doubles piece = doubles_of(model.pieces[0]);

      EXPECT_THROW(model.train(1, 2), CommError);
      EXPECT_EQ(doubles_of(model.pieces[0]), piece);
      const Came::State after = model.came.state();
      EXPECT_FALSE(before.empty());
      EXPECT_EQ(after.size(), before.size());
      for (const auto& [name, tensor] : after)
        EXPECT_EQ(tensor.to_bytes(), before.at(name).to_bytes()) << name;
    });
  }
}

TEST(CameStep, ThatSkipsOtherParametersOnOneRankIsReported) {
  const Program program = [](Rank& self) {
    CameModel model(Mesh(self.world(), {3, 2}), 10, {.lr = 1e-3});
    std::vector<Tensor> gradients = model.gradients(0);
    gradients[self.rank() == 2 ? 0 : 9] = {};  // They have one shape and layout.
    model.came.step(gradients);
  };
  EXPECT_TRUE(contains(expect_only({.ranks = 6}, program, "pairing", {2}),
                       "'squared gradients, without parameter 0' on rank 2"));
}

void expect_at(const Report& report, std::string_view kind, int line, std::string_view block) {
  ASSERT_FALSE(report.findings.empty());
  const Finding& finding = report.findings[0];
  EXPECT_EQ(finding.kind, kind);
  EXPECT_TRUE(contains(report.to_text(), block));
  ASSERT_FALSE(finding.sites.empty());
  EXPECT_TRUE(finding.sites[0].file.ends_with("training_blocks_test.cpp"));
  EXPECT_EQ(finding.sites[0].line, line);
}

TEST(FindingsInsideBlocks, PointAtTheUsersLineAndNameTheBlock) {
  const Program features_differ = [](Rank& self) {
    mean_var(self.world(), self.zeros({4, 2 + self.rank()}));
  };
  expect_at(run({}, features_differ), "mismatch", __LINE__ - 2, "in 'mean_var'");

  const Program one_goes_backward = [](Rank& self) {
    const MeanStd moments = mean_std(self.world(), self.zeros({4}));
    if (self.rank() == 0) moments.backward({}, {});
  };
  expect_at(run({}, one_goes_backward), "unmatched_call", __LINE__ - 2, "in 'MeanStd::backward'");

  const Program nan_gradient = [](Rank& self) {
    CameModel model(Mesh(self.world(), {3, 2}), 1, {.lr = 1e-3});
    model.came.step({model.gradients(0)[0].mul(self.rank() == 3 ? std::nan("") : 1)});
  };
  expect_at(run({.ranks = 6}, nan_gradient), "non_finite", __LINE__ - 2, "rank 3 brought a NaN");
}

TEST(FindingsInsideBlocks, IncludeDisagreementsThatTheCountsDoNotShow) {
  const auto mismatch_of = [](const Program& program) {
    return expect_only({}, program, "mismatch", {0, 1});
  };
  EXPECT_TRUE(contains(mismatch_of([](Rank& self) {
                         mean_var(self.world(), self.zeros({3, 3}), {.dim = self.rank()});
                       }),
                       "samples of shape [N, 3] on rank 0; samples of shape [3, N] on rank 1"));
  EXPECT_TRUE(contains(mismatch_of([](Rank& self) {
                         mean_var(self.world(),
                                  self.rank() == 0 ? self.zeros({2}) : self.meta({2}));
                       }),
                       "meta samples of shape [N] on rank 1"));

  const auto own_layout = [](const Mesh& mesh) {
    return Layout(mesh, {4, 4}, this_rank().rank() == 0 ? Ints{0, -1} : Ints{-1, 0});
  };
  EXPECT_TRUE(contains(mismatch_of([&](Rank& self) {
                         const Layout layout = own_layout(Mesh(self.world(), {2}));
                         layout.gather(self.zeros(layout.piece_shape()));
                       }),
                       "tensor map [-1, 0], opt_shard 1 on rank 1"));
  EXPECT_TRUE(contains(mismatch_of([&](Rank& self) {
                         const Mesh mesh(self.world(), {2});
                         const Layout layout = own_layout(mesh);
                         Came came(mesh, {.lr = 1});
                         came.add(self.zeros(layout.piece_shape()), layout);
                         came.step({self.full(layout.piece_shape(), 1)});
                       }),
                       "1 parameter with the layouts"));
}

TEST(FindingsInsideBlocks, IncludeTheUseOfATensorThatACallStillHas) {
  const std::vector<std::function<void(const Tensor&, const Layout&, Came&)>> uses{
      [](const Tensor& busy, const Layout&, Came&) { mean_var(busy); },
      [](const Tensor& busy, const Layout& layout, Came&) { layout.shard(busy); },
      [](const Tensor& busy, const Layout&, Came& came) { came.step({busy}); }};
  for (const auto& use : uses) {
    const Program program = [&](Rank& self) {
      const Mesh mesh(self.world(), {2});
      const Layout layout(mesh, {4}, {-1});
      Came came(mesh, {.lr = 1});
      came.add(self.zeros({4}), layout);
      const Tensor gradient = self.zeros({4});
      const Work averaging = self.world().all_reduce_async(gradient);
      use(gradient, layout, came);
      averaging.wait();
    };
    expect_only({}, program, "buffer_race", {0, 1});
  }
}

TEST(CameCheck, SeesReplicasStepWithDifferentGradients) {
  const auto stepping = [](double odd_gradient) -> Program {
    return [=](Rank& self) {
      const Mesh mesh(self.world(), {3});
      const Tensor weights = self.full({2, 2}, 1);
      Came came(mesh, {.lr = 0.1});
      came.add(weights, Layout(mesh, {2, 2}, {-1, -1}));
      came.step({self.full({2, 2}, self.rank() == 1 ? odd_gradient : 1)});
    };
  };
  expect_only({.ranks = 3}, stepping(-1), "divergence", {1});
  expect_none({.ranks = 3}, stepping(1));
}

}  // namespace
}  // namespace ranksim::tests
