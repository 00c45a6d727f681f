#include <numeric>

#include "tests/support/expectations.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;

struct Trajectory {
  std::string name;
  Shape shape;
  CameOptions options;
  Doubles initial;
  std::vector<Doubles> gradients{};
  std::vector<Doubles> parameters{};
  double largest = 1;
};

Trajectory read_trajectory(const json& recorded) {
  const json& options = recorded["options"];
  Trajectory trajectory{
      recorded["name"],
      recorded["shape"],
      {options["lr"], options["beta1"], options["beta2"], options["beta3"], options["eps1"],
       options["eps2"], options["clip_threshold"], options["weight_decay"]},
      recorded["initial"]};
  if (!options["decay_rate"].is_null()) trajectory.options.decay_rate = options["decay_rate"];
  trajectory.gradients = recorded["grads"].get<std::vector<Doubles>>();
  trajectory.parameters = recorded["params"].get<std::vector<Doubles>>();
  for (const Doubles& step : trajectory.parameters)
    trajectory.largest = std::max(trajectory.largest, largest_of(step));
  return trajectory;
}

std::vector<Trajectory> trajectories_with(std::size_t dimensions) {
  std::vector<Trajectory> found;
  for (const json& each : vectors("came")["cases"]) {
    if (each["shape"].size() == dimensions) found.push_back(read_trajectory(each));
  }
  return found;
}

struct Spread {
  Shape device_matrix;
  Ints tensor_map;
  int opt_shard;
};

void follow(const Trajectory& trajectory, const Mesh& mesh, const Spread& spread, DType dtype) {
  const Layout layout(mesh, trajectory.shape, spread.tensor_map, spread.opt_shard);
  const auto piece_of = [&](const Doubles& whole) {
    return layout.shard(this_rank().tensor(whole, trajectory.shape));
  };
  const Tensor piece = piece_of(trajectory.initial).to(dtype);
  Came came(mesh, trajectory.options);
  came.add(piece, layout);
  const double tolerance = (dtype == DType::float64 ? 1e-12 : 1e-6) * trajectory.largest;
  for (std::size_t step = 0; step < trajectory.gradients.size(); ++step) {
    came.step({piece_of(trajectory.gradients[step]).to(dtype)});
    const Doubles expected = doubles_of(piece_of(trajectory.parameters[step]));
    EXPECT_TRUE(are_near(doubles_of(piece), expected, tolerance))
        << trajectory.name << " in " << name_of(dtype) << ", step " << step;
  }
}

/// Runs every case that has as many dimensions as the tensor map, and returns their number.
std::size_t follow_all(const Spread& spread) {
  SCOPED_TRACE(json({spread.device_matrix, spread.tensor_map, spread.opt_shard}).dump());
  const std::vector<Trajectory> trajectories = trajectories_with(spread.tensor_map.size());
  const int ranks =
      std::reduce(spread.device_matrix.begin(), spread.device_matrix.end(), 1, std::multiplies());
  const Report report = run_sized({.ranks = ranks}, [&](Rank& self) {
    const Mesh mesh(self.world(), spread.device_matrix);
    for (const Trajectory& trajectory : trajectories) {
      follow(trajectory, mesh, spread, DType::float64);
      if (!is_sanitized) follow(trajectory, mesh, spread, DType::float32);
    }
  });
  EXPECT_TRUE(has_no_finding(report));
  return trajectories.size();
}

TEST(CameVectors, HoldOnOneRank) {
  std::size_t cases = 0;
  for (std::size_t dimensions = 0; dimensions <= 4; ++dimensions)
    cases += follow_all({{1}, Ints(dimensions, -1), 1});
  EXPECT_EQ(cases, 17U);
}

TEST(CameVectors, HoldOnEveryRecordedLayoutThatFits) {
  std::size_t pairs = follow_all({{2, 3}, {}, 1});
  for (const json& each : vectors("came")["layouts"])
    pairs += follow_all({each["device_matrix"], each["tensor_map"], each["opt_shard"]});
  EXPECT_EQ(pairs, 131U);
}

/// Every tensor map of that many dimensions onto three axes.
std::vector<Ints> tensor_maps(int dimensions) {
  std::vector<Ints> maps{{}};
  for (int dim = 0; dim < dimensions; ++dim) {
    std::vector<Ints> longer;
    for (const Ints& map : maps) {
      for (int axis = -1; axis < 3; ++axis) {
        if (axis >= 0 && std::ranges::count(map, axis) > 0) continue;
        longer.push_back(map);
        longer.back().push_back(axis);
      }
    }
    maps = longer;
  }
  return maps;
}

TEST(CameVectors, HoldOnEveryLayoutOfAMeshWithThreeAxes) {
  if (is_sanitized) GTEST_SKIP() << "it takes minutes under the sanitizers";
  const Shape matrix{2, 3, 2};
  std::size_t pairs = 0;
  for (int dimensions = 1; dimensions <= 4; ++dimensions) {
    for (const Ints& map : tensor_maps(dimensions)) {
      std::int64_t replicas = 12;
      for (const int axis : map)
        replicas /= axis < 0 ? 1 : matrix[static_cast<std::size_t>(2 - axis)];
      for (int opt_shard = 1; opt_shard <= replicas; ++opt_shard) {
        if (replicas % opt_shard == 0) pairs += follow_all({matrix, map, opt_shard});
      }
    }
  }
  EXPECT_GT(pairs, 500U);
}

}  // namespace
}  // namespace ranksim::tests
