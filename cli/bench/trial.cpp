#include "cli/bench/trial.hpp"

#include <cmath>

#include "core/group/call_builder.hpp"

namespace ranksim::cli {

using detail::CallKind;

namespace {

bool has_wide_input(CallKind kind) { return is_wide(type_of(kind).input); }
bool has_wide_output(CallKind kind) { return is_wide(type_of(kind).output); }

int blocks_of(CallKind kind, int ranks) {
  return has_wide_input(kind) || has_wide_output(kind) ? ranks : 1;
}

class Bench {
 public:
  Bench(const BenchTrial& trial, bool is_meta, Rank& self)
      : trial_(trial), world_(self.world()), count_(trial.count(self.size())) {
    const auto make = [&](bool is_wide) {
      const Shape shape{count_ * (is_wide ? self.size() : 1)};
      return is_meta ? self.meta(shape, trial.dtype) : self.zeros(shape, trial.dtype);
    };
    input_ = make(has_wide_input(trial.kind));
    output_ = type_of(trial.kind).is_in_place() ? input_ : make(has_wide_output(trial.kind));
  }

  Work issue() const {
    if (!is_point_to_point(trial_.kind)) {
      return detail::issue_call(
          world_, trial_.kind,
          {.outputs = output_, .inputs = input_, .peer = trial_.root, .op = trial_.op}, {});
    }
    return world_.batch_async([&] {
      world_.send(input_, neighbour(1));
      world_.recv(output_, neighbour(-1));
    });
  }

  std::int64_t count_wrong(Rank& self) const {
    std::vector<std::uint8_t> values(static_cast<std::size_t>(input_.numel()));
    for (std::int64_t index = 0; index < input_.numel(); ++index)
      values[static_cast<std::size_t>(index)] = input_at(world_.rank(), index);
    input_.copy_from(self.tensor(values, input_.shape()));
    issue().wait();
    const bool is_only_for_root = type_of(trial_.kind).in_place == detail::InPlace::all_to_root ||
                                  type_of(trial_.kind).output == detail::Blocks::per_rank_at_root;
    if (is_only_for_root && world_.rank() != trial_.root) return 0;

    // Only the scaling of an average rounds: twice, to 2 bits of mantissa at the least.
    const bool rounds = trial_.op == ReduceOp::avg && is_floating_point(trial_.dtype);
    const double tolerance = !rounds                      ? 0
                             : size_of(trial_.dtype) == 1 ? 0.27
                             : size_of(trial_.dtype) == 2 ? 0.01
                                                          : 1e-6;
    std::int64_t wrong = 0;
    std::int64_t index = 0;
    for (const float value : output_.to_vector<float>()) {
      const double right = output_at(index++);
      wrong += std::abs(value - right) <= tolerance * right ? 0 : 1;
    }
    return wrong;
  }

 private:
  int neighbour(int distance) const {
    return (world_.rank() + distance + world_.size()) % world_.size();
  }

  /// From 1 to 7, which every dtype holds.
  static std::uint8_t mark(std::int64_t rank, std::int64_t index) {
    return static_cast<std::uint8_t>(1 + (((3 * rank) + index) % 7));
  }

  /// In a reduction the ranks take turns to bring a mark, so every order gives the exact result.
  std::uint8_t input_at(int rank, std::int64_t index) const {
    if (!type_of(trial_.kind).reduces) return mark(rank, index);
    if (index % world_.size() == rank) return mark(0, index / world_.size());
    return trial_.op == ReduceOp::product ? 1 : trial_.op == ReduceOp::min ? 8 : 0;
  }

  double output_at(std::int64_t index) const {
    const std::int64_t own_first = has_wide_input(trial_.kind) ? world_.rank() * count_ : 0;
    if (has_wide_output(trial_.kind)) return mark(index / count_, own_first + (index % count_));
    if (!type_of(trial_.kind).reduces)
      return mark(trial_.kind == CallKind::send ? neighbour(-1) : trial_.root, own_first + index);
    const double value = mark(0, (own_first + index) / world_.size());
    if (trial_.op == ReduceOp::avg)
      return is_floating_point(trial_.dtype) ? value / world_.size()
                                             : std::floor(value / world_.size());
    return value * trial_.op.factor;
  }

  BenchTrial trial_;
  ProcessGroup world_;
  std::int64_t count_;
  Tensor input_;
  Tensor output_;
};

}  // namespace

std::int64_t BenchTrial::count(int ranks) const {
  return bytes_asked / size_of(dtype) / blocks_of(kind, ranks);
}

std::int64_t BenchTrial::bytes(int ranks) const {
  return count(ranks) * size_of(dtype) * blocks_of(kind, ranks);
}

double BenchTrial::bus_factor(int ranks) const {
  const double others = (ranks - 1.0) / ranks;
  if (kind == CallKind::all_reduce) return 2 * others;
  return has_wide_input(kind) || has_wide_output(kind) ? others : 1;
}

BenchResult measure(const BenchTrial& trial, const BenchMethod& method, Rank& self) {
  const Bench bench(trial, method.is_meta, self);
  for (int turn = 0; turn < method.warm_ups; ++turn) bench.issue().wait();
  self.world().barrier();

  std::vector<Work> calls;
  const Duration start = self.now();
  for (int turn = 0; turn < method.iterations; ++turn) {
    const Work& call = calls.emplace_back(bench.issue());
    if (method.blocks) call.wait();
  }
  calls.back().wait();
  const std::chrono::duration<double, std::micro> time = self.now() - start;
  for (const Work& call : calls) call.wait();
  return {time.count() / method.iterations,
          method.checks ? static_cast<double>(bench.count_wrong(self)) : 0};
}

}  // namespace ranksim::cli
