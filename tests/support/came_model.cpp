#include "tests/support/came_model.hpp"

#include "tests/support/expectations.hpp"

namespace ranksim::tests {

CameModel::CameModel(const Mesh& mesh, std::size_t count, const CameOptions& options, DType dtype)
    : came(mesh, options) {
  struct Kind {
    Shape shape;
    Ints tensor_map;
    int opt_shard;
  };
  const std::vector<Kind> kinds{{{5, 7}, {1, 0}, 1},   {{9}, {0}, -1},
                                {{3, 70}, {-1, 1}, 1}, {{3, 4, 5}, {0, -1, 1}, 1},
                                {{}, {}, 1},           {{1, 6}, {-1, -1}, -1},
                                {{4, 4}, {-1, -1}, 1}, {{5, 2, 3, 3}, {1, -1, -1, -1}, -1},
                                {{0, 3}, {0, 1}, 1}};
  const bool splits = mesh.device_matrix().size() == 2;
  for (std::size_t index = 0; index < count; ++index) {
    const auto& [shape, map, opt_shard] = kinds[index % kinds.size()];
    layouts.emplace_back(mesh, shape, splits ? map : Ints(map.size(), -1), splits ? opt_shard : 1);
    pieces.push_back(layouts.back().shard(random_tensor(shape, index, dtype)));
    came.add(pieces.back(), layouts.back());
  }
}

std::vector<Tensor> CameModel::gradients(int step) const {
  std::vector<Tensor> all;
  all.reserve(layouts.size());
  for (const Layout& layout : layouts) {
    const std::uint64_t seed = (1000 * static_cast<std::uint64_t>(step + 1)) + all.size();
    all.push_back(layout.shard(random_tensor(layout.shape(), seed, DType::float32)));
  }
  return all;
}

void CameModel::train(int first_step, int end_step) {
  for (int step = first_step; step < end_step; ++step) came.step(gradients(step));
}

Doubles CameModel::values() const {
  Doubles all;
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    const Doubles whole = doubles_of(layouts[index].gather(pieces[index]));
    all.insert(all.end(), whole.begin(), whole.end());
  }
  return all;
}

}  // namespace ranksim::tests
