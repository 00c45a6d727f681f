#include <numeric>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

/// The row-major indices of a region's elements.
Ints indices_in(const std::vector<Range>& region, const Shape& shape) {
  Ints indices{0};
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    Ints longer;
    for (const int outer : indices) {
      for (std::int64_t place = region[dim].begin; place < region[dim].end; ++place)
        longer.push_back(static_cast<int>((outer * shape[dim]) + place));
    }
    indices = longer;
  }
  return indices;
}

void for_each_recorded_layout(
    const std::function<void(const Mesh&, const Layout&, const json&)>& test) {
  const json& layouts = vectors("came")["layouts"];
  ASSERT_EQ(layouts.size(), 20U);
  for (const json& each : layouts) {
    SCOPED_TRACE(each["device_matrix"].dump() + each["tensor_map"].dump());
    const Report report =
        run_sized({.ranks = static_cast<int>(each["ranks"].size())}, [&](Rank& self) {
          const Mesh mesh(self.world(), each["device_matrix"]);
          test(mesh, Layout(mesh, each["shape"], each["tensor_map"], each["opt_shard"]),
               each["ranks"][static_cast<std::size_t>(self.rank())]);
        });
    EXPECT_TRUE(has_no_finding(report));
  }
}

TEST(Layout, HasTheRecordedSlicesAndRankLists) {
  for_each_recorded_layout([](const Mesh& mesh, const Layout& layout, const json& own) {
    const auto dims = static_cast<int>(layout.shape().size());
    EXPECT_EQ(mesh.coordinates(), own["coords"].get<Shape>());
    EXPECT_EQ(mesh.coordinate(0), own["coords"].back().get<int>());
    for (int dim = 0; dim < dims; ++dim) {
      const auto index = static_cast<std::size_t>(dim);
      EXPECT_EQ(layout.slice()[index], (Range{own["slice"][index][0], own["slice"][index][1]}));
      EXPECT_EQ(layout.along(dim), own["along_dim"][index].get<Ints>());
    }
    EXPECT_EQ(layout.slice_of(mesh.group().rank()), layout.slice());
    EXPECT_EQ(layout.replicas(), own["replicas"].get<Ints>());
    EXPECT_EQ(layout.opt_ranks(), own["opt_group"].get<Ints>());
    EXPECT_EQ(layout.ranks_over(counting(dims)), own["rms"].get<Ints>());
    if (dims < 2) return;
    EXPECT_EQ(layout.ranks_over({-1}), own["row_mean"].get<Ints>());
    EXPECT_EQ(layout.ranks_over({-2}), own["col_mean"].get<Ints>());
  });
}

TEST(Layout, MakesGroupsOfThoseLists) {
  for_each_recorded_layout([](const Mesh&, const Layout& layout, const json& own) {
    const auto dims = static_cast<int>(layout.shape().size());
    EXPECT_EQ(layout.replica_group().members(), own["replicas"].get<Ints>());
    EXPECT_EQ(layout.opt_group().members(), own["opt_group"].get<Ints>());
    EXPECT_EQ(layout.group_over(counting(dims)).members(), own["rms"].get<Ints>());
  });
}

TEST(Layout, ShardsAndGathersEveryElement) {
  for_each_recorded_layout([](const Mesh&, const Layout& layout, const json&) {
    const Shape& shape = layout.shape();
    const Ints all = counting(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()));
    const Tensor piece = layout.shard(this_rank().tensor(all, shape));
    EXPECT_EQ(piece.shape(), layout.piece_shape());
    EXPECT_EQ(ints_of(piece), indices_in(layout.slice(), shape));

    const Tensor whole = layout.gather(piece);
    EXPECT_EQ(whole.shape(), shape);
    EXPECT_EQ(ints_of(whole), all);
    const Tensor block = layout.gather_block(piece);
    EXPECT_EQ(ints_of(block), indices_in(layout.block(), shape));
    EXPECT_EQ(ints_of(layout.shard_block(block)), ints_of(piece));
  });
}

SIZED_RANK_TEST(Layout, GivesCopiesEvenOfWhatIsNotSplit) {
  const Layout layout(Mesh(self.world(), {2}), {}, {});
  const Tensor whole = self.full({}, 7);
  const Tensor piece = layout.shard(whole);
  whole.fill(0);
  layout.gather(piece).fill(0);
  EXPECT_EQ(ints_of(piece), Ints{7});
}

SIZED_RANK_TEST(Layout, GathersPiecesThatAreEmptyOrMeta, {.ranks = 6}) {
  const Mesh mesh(self.world(), {2, 3});
  const Layout few(mesh, {1, 2}, {1, 0});
  EXPECT_EQ(few.shard(self.zeros({1, 2})).numel(), self.rank() < 2 ? 1 : 0);
  EXPECT_EQ(ints_of(few.gather(few.shard(self.tensor({4, 5}, {1, 2})))), (Ints{4, 5}));

  const Layout none(mesh, {0, 4}, {0, -1}, -1);
  EXPECT_EQ(none.gather(self.zeros({0, 4})).shape(), (Shape{0, 4}));
  const Layout large(mesh, {3000, 1000}, {-1, 0}, 2);
  EXPECT_TRUE(large.gather(large.shard(self.meta({3000, 1000}))).is_meta());
}

SIZED_RANK_TEST(Layout, TakesAnOptShardBeyondTheReplicasForAllOfThem, {.ranks = 6}) {
  EXPECT_EQ(Layout(Mesh(self.world(), {3, 2}), {12}, {0}, 7).opt_shard(), 3);
}

SIZED_RANK_TEST(Mesh, CountsRanksWithinItsGroupAndAxesFromTheRight, {.ranks = 8}) {
  const ProcessGroup reversed =
      self.world().split(self.rank() % 2, -self.rank()).value_or(self.world());
  const Mesh mesh(reversed, {2, 2});
  if (self.rank() == 5) {
    EXPECT_EQ(mesh.along(0), (Ints{0, 1}));
    EXPECT_EQ(mesh.along(1), (Ints{1, 3}));
  }
  const Tensor sum = self.full({1}, self.rank());
  mesh.group_along(1).all_reduce(sum);
  EXPECT_EQ(ints_of(sum), Ints{(2 * (self.rank() % 4)) + 4});
}

SIZED_RANK_TEST(Mesh, MakesEachGroupOnceForAllOfItsLayouts, {.ranks = 4}) {
  const Mesh mesh(self.world(), {2, 2});
  // Only if these are one group can the ranks ask in different ways, and differently often.
  mesh.group_along(0);
  if (self.rank() % 2 == 0) {
    Layout(mesh, {4}, {0}).group_over({0});
    Layout(mesh, {4}, {1}).replica_group().barrier();
  } else {
    mesh.group_along(0).barrier();
  }
  (self.rank() == 0 ? self.world() : Layout(mesh, {4}, {-1}).replica_group()).barrier();
}

SIZED_RANK_TEST(Mesh, RefusesAMatrixOrAnAxisThatDoesNotFit, {.ranks = 6}) {
  const ProcessGroup world = self.world();
  EXPECT_ERROR(Mesh(world, {2, 2}), UsageError, "of 6 ranks, as the group has, but [2, 2] has 4");
  EXPECT_ERROR(Mesh(world, {-2, -3, 1}), UsageError,
               "axis 2 of [-2, -3, 1], counted from the right");
  EXPECT_ERROR(Mesh(world, {INT64_MAX, 2}), UsageError, "has over 2^63");
  EXPECT_ERROR(Mesh(ProcessGroup(), {1}), UsageError, "this handle is empty");
  EXPECT_ERROR(Mesh(world, {2, 3}).group_along(2), UsageError, "got axis 2");
  EXPECT_ERROR(Mesh(world, {2, 3}).along(-1), UsageError, "got axis -1");
}

SIZED_RANK_TEST(Layout, ThatIsBadIsRefusedWithItsAxis, {.ranks = 8}) {
  const Mesh mesh(self.world(), {4, 2});
  EXPECT_ERROR(Layout(mesh, {8, 8}, {1, 1}), UsageError, "axis 1 splits dimensions 0 and 1");
  EXPECT_ERROR(Layout(mesh, {8, 8}, {0, 2}), UsageError, "got axis 2");
  EXPECT_ERROR(Layout(mesh, {8, 8}, {-2, 0}), UsageError, "dimension 0 to be split by");
  EXPECT_ERROR(Layout(mesh, {8, 8}, {0}), UsageError, "each of the 2 dimensions");
  EXPECT_ERROR(Layout(mesh, {8, -8}, {0, 1}), UsageError, "expected lengths of 0 or more");
  EXPECT_ERROR(Layout(mesh, {8}, {0}, 3), UsageError, "divides the 4 replicas along axis 1, got 3");
  EXPECT_ERROR(Layout(mesh, {8}, {0}, 0), UsageError, "or -1 for all, got 0");
  EXPECT_ERROR(Layout(mesh, {}, {}, 2), UsageError, "no dimension 0");
  EXPECT_EQ(Layout(mesh, {}, {}, -1).opt_shard(), 1);

  const Layout layout(mesh, {8, 6}, {1, -1}, 2);
  EXPECT_ERROR(layout.along(2), UsageError, "expected a dim from -2 to 1");
  EXPECT_ERROR(layout.ranks_over({1, -1}), UsageError, "got 1 twice");
  EXPECT_ERROR(layout.slice_of(8), UsageError, "expected a rank from 0 to 7");
  EXPECT_ERROR(layout.shard(self.zeros({6, 8})), UsageError, "the shape [8, 6], got [6, 8]");
  EXPECT_ERROR(layout.shard_block(self.zeros({8, 6})), UsageError,
               "block to have the shape [2, 6]");
  EXPECT_ERROR(layout.gather(self.zeros({2, 6})), UsageError, "piece to have the shape [1, 6]");
}

}  // namespace
}  // namespace ranksim::tests
