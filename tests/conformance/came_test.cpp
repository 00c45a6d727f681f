#include <cmath>

#include "tests/support/came_model.hpp"
#include "tests/support/expectations.hpp"

namespace ranksim::tests {
namespace {

constexpr CameOptions scheduled{.lr = 1e-3, .weight_decay = 0.1, .decay_rate = 0.8};

Mesh split_mesh() { return {this_rank().world(), {3, 2}}; }
Mesh replicated_mesh() { return {this_rank().world(), {this_rank().size()}}; }

SIZED_RANK_TEST(Came, StepsAModelOfMixedLayoutsAsIfNothingWereSplit, {.ranks = 6}) {
  CameModel split(split_mesh(), 20, scheduled);
  CameModel whole(replicated_mesh(), 20, scheduled);
  const Doubles initial = whole.values();
  split.train(0, 3);
  whole.train(0, 3);
  EXPECT_TRUE(are_near(split.values(), whole.values(), 1e-13));
  EXPECT_FALSE(are_near(split.values(), initial, 1e-3));
}

SIZED_RANK_TEST(Came, SkipsAParameterWithoutAGradientAndItsStepCountToo, {.ranks = 6}) {
  CameModel skipping(split_mesh(), 2, scheduled);
  CameModel late(split_mesh(), 1, scheduled);
  skipping.came.step({Tensor(), skipping.gradients(0)[1]});
  skipping.came.step({Tensor(), Tensor()});
  EXPECT_EQ(skipping.pieces[0].to_bytes(), late.pieces[0].to_bytes());

  skipping.train(1, 3);
  late.train(1, 3);
  EXPECT_TRUE(are_near(doubles_of(skipping.pieces[0]), doubles_of(late.pieces[0]), 1e-13));
}

SIZED_RANK_TEST(Came, KeepsWideStateFor16BitParameters, {.ranks = 6}) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    CameModel narrow(split_mesh(), 4, {.lr = 1e-2}, dtype);
    CameModel wide(split_mesh(), 4, {.lr = 1e-2}, DType::float32);
    // In 16 bits the eps would be 0, and the next gradient's square 0 or infinite.
    for (const double scale : {0.0, 1e-6, 6e4}) {
      std::vector<Tensor> gradients = narrow.gradients(0);
      for (Tensor& gradient : gradients) gradient = gradient.mul(scale).to(dtype);
      for (std::size_t index = 0; index < 4; ++index)
        wide.pieces[index].copy_from(narrow.pieces[index]);
      narrow.came.step(gradients);
      wide.came.step(gradients);
      EXPECT_TRUE(are_near(narrow.values(), wide.values(), 1e-7,
                           dtype == DType::float16 ? 0x1p-11 : 0x1p-8));
      EXPECT_TRUE(std::isfinite(doubles_of(narrow.layouts[0].gather(narrow.pieces[0]))[0]));
    }
    EXPECT_EQ(narrow.came.state().at("0.exp_avg").dtype(), DType::float32);
    EXPECT_EQ(narrow.came.state().at("0.exp_avg_sq_row").dtype(), DType::float64);
  }
}

SIZED_RANK_TEST(Came, TakesANewRateForASchedule, {.ranks = 1}) {
  CameModel changed(replicated_mesh(), 2, {.lr = 1});
  CameModel constant(replicated_mesh(), 2, {.lr = 1e-3});
  changed.came.set_lr(1e-3);
  changed.train(0, 2);
  constant.train(0, 2);
  EXPECT_EQ(changed.values(), constant.values());
  EXPECT_EQ(changed.came.options().lr, 1e-3);
}

SIZED_RANK_TEST(Came, GoesOnFromItsSavedStateBitForBit, {.ranks = 6}) {
  CameModel first(split_mesh(), 9, scheduled, DType::float32);
  first.train(0, 2);
  const Came::State saved = first.came.state();
  CameModel second(split_mesh(), 9, scheduled, DType::float32);
  for (std::size_t index = 0; index < 9; ++index)
    second.pieces[index].copy_from(first.pieces[index]);
  first.train(2, 4);

  second.came.restore(saved);
  second.train(2, 4);
  EXPECT_EQ(second.values(), first.values());
  EXPECT_EQ(ints_of(saved.at("0.step")), Ints{2});
}

SIZED_RANK_TEST(Came, GoesOnFromItsGatheredStateOnAnotherMesh, {.ranks = 6}) {
  CameModel first(split_mesh(), 9, scheduled);
  first.train(0, 2);
  CameModel second(Mesh(self.world(), {2, 3}), 9, scheduled);
  for (std::size_t index = 0; index < 9; ++index) {
    const Tensor whole = first.layouts[index].gather(first.pieces[index]);
    second.pieces[index].copy_from(second.layouts[index].shard(whole));
  }
  second.came.restore(first.came.gather_state());

  first.train(2, 4);
  second.train(2, 4);
  EXPECT_TRUE(are_near(second.values(), first.values(), 1e-13));
}

SIZED_RANK_TEST(Came, RefusesAStateThatDoesNotFitAndKeepsItsOwn, {.ranks = 6}) {
  CameModel model(split_mesh(), 2, scheduled);
  const Came::State fresh = model.came.state();
  model.train(0, 1);
  const auto restore_with = [&](const std::string& name, const Tensor& tensor) {
    Came::State state = fresh;
    state[name] = tensor;
    if (!tensor) state.erase(name);
    model.came.restore(state);
  };
  EXPECT_ERROR(restore_with("1.exp_avg_sq", {}), UsageError, "'1.exp_avg_sq', but there is none");
  EXPECT_ERROR(restore_with("2.step", self.zeros({})), UsageError, "were added, got '2.step'");
  EXPECT_ERROR(restore_with("1.exp_avg", self.zeros({99})), UsageError, "got [99]");
  EXPECT_ERROR(restore_with("1.step", self.zeros({})), UsageError, "int64 values, got float32");
  EXPECT_ERROR(restore_with("1.step", self.full({}, -1, DType::int64)), UsageError, "got -1");
  EXPECT_ERROR(restore_with("1.slice", self.tensor<std::int64_t>({9, 9, 9}, {1, 3})), UsageError,
               "state() fits only the piece that it was saved from");
  EXPECT_ERROR(restore_with("1.slice", self.tensor<std::int64_t>({0, 9, 10}, {1, 3})), UsageError,
               "a parameter with 9 in dimension 0, got 10");
  EXPECT_EQ(ints_of(model.came.state().at("0.step")), Ints{1});
}

SIZED_RANK_TEST(Came, StepsMetaParameters, {.ranks = 6}) {
  const Mesh mesh = split_mesh();
  const Layout layout(mesh, {100'000, 50'000}, {1, 0});
  Came came(mesh, {.lr = 1});
  came.add(self.meta(layout.piece_shape()), layout);
  came.step({self.meta(layout.piece_shape())});
  came.restore(came.state());
  EXPECT_EQ(ints_of(came.state().at("0.step")), Ints{1});
}

SIZED_RANK_TEST(Came, RefusesBadOptions, {.ranks = 1}) {
  const Mesh mesh = replicated_mesh();
  const std::vector<std::pair<CameOptions, std::string>> cases{
      {{}, "lr above 0, got 0"},
      {{.lr = std::nan("")}, "lr above 0, got nan"},
      {{.lr = 1, .beta1 = 1.5}, "beta1 from 0 to 1, got 1.5"},
      {{.lr = 1, .beta2 = 1}, "beta2 from 0 to below 1, got 1"},
      {{.lr = 1, .beta3 = 1}, "beta3 from 0 to below 1, got 1"},
      {{.lr = 1, .eps1 = -1}, "eps1"},
      {{.lr = 1, .eps2 = HUGE_VAL}, "eps2"},
      {{.lr = 1, .clip_threshold = 0}, "clip_threshold"},
      {{.lr = 1, .weight_decay = -1}, "weight_decay"},
      {{.lr = 1, .decay_rate = 0}, "decay_rate"}};
  for (const auto& each : cases) EXPECT_ERROR(Came(mesh, each.first), UsageError, each.second);
  EXPECT_ERROR(Came(mesh, {.lr = 1}).set_lr(-1), UsageError, "0 or more, got -1");
}

SIZED_RANK_TEST(Came, RefusesBadParametersAndGradients) {
  const Mesh mesh = replicated_mesh();
  const Layout layout(mesh, {4, 3}, {0, -1});
  const Layout foreign(Mesh(self.world().subgroup({self.rank()}), {1}), {2, 3}, {0, -1});
  Came came(mesh, {.lr = 1});
  const Tensor piece = self.zeros({2, 3}).set_label("weights");
  came.add(piece, layout);

  EXPECT_ERROR(came.add(self.zeros({4, 3}), layout), UsageError, "the shape [2, 3], got [4, 3]");
  EXPECT_ERROR(came.add(piece.to(DType::int8), layout), UsageError, "got int8");
  EXPECT_ERROR(came.add(piece, layout), UsageError, "shares memory with parameter 0");
  EXPECT_ERROR(came.add(piece.clone(), foreign), UsageError, "got one on another group");
  EXPECT_ERROR(came.add(self.meta({2, 3}), layout), UsageError, "got it on the meta device");
  EXPECT_ERROR(came.step({}), UsageError, "expected 1 gradient, one for each parameter, got 0");
  EXPECT_ERROR(came.step({self.zeros({3, 2})}), UsageError,
               "expected gradient 0, of 'weights', to have the shape [2, 3], got [3, 2]");
  EXPECT_ERROR(came.step({piece.to(DType::int32)}), UsageError, "got int32");
  EXPECT_ERROR(self.world().batch([&] { came.step({piece}); }), UsageError, "outside a batch");
}

}  // namespace
}  // namespace ranksim::tests
