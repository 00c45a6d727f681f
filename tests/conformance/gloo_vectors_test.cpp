#include <cmath>
#include <limits>
#include <map>

#include "tests/conformance/sweep.hpp"
#include "tests/support/vectors.hpp"

namespace ranksim::tests {
namespace {

using nlohmann::json;
using Tensors = std::vector<Tensor>;

const std::map<std::string, ReduceOp> ops{{"SUM", ReduceOp::sum},
                                          {"AVG", ReduceOp::avg},
                                          {"PRODUCT", ReduceOp::product},
                                          {"MIN", ReduceOp::min},
                                          {"MAX", ReduceOp::max}};

/// All but the bitwise ops and the dtypes that NCCL lacks. That takes in some cases marked
/// `gloo_only` for what PyTorch's wrapper refuses, or for the byte in which Gloo keeps a true.
bool is_supported(const json& recorded) {
  return dtype_named(recorded["dtype"].get<std::string>()) &&
         ops.contains(recorded.value("op", "SUM"));
}

class GlooCase {
 public:
  GlooCase(Rank& self, const json& recorded)
      : self_(self),
        recorded_(recorded),
        call_(recorded["call"]),
        dtype_(dtype_named(recorded["dtype"].get<std::string>()).value_or(DType{})),
        op_(ops.at(recorded.value("op", "SUM"))),
        root_(recorded.value("root", 0)),
        rank_(static_cast<std::size_t>(self.rank())) {
    for (const json& tensor : recorded["in"][rank_]) inputs_.push_back(load(tensor));
    for (const json& tensor : recorded["out"][rank_]) {
      expected_.push_back(load(tensor));
      outputs_.push_back(self.zeros(tensor[0], dtype_));
    }
  }

  void run_and_compare() {
    if (!run_reduction() && !run_gathering()) run_exchange();
    for (std::size_t index = 0; index < expected_.size(); ++index)
      compare(outputs_.at(index), expected_[index]);
  }

 private:
  Tensor load(const json& tensor) const {
    return self_.zeros(tensor[0], dtype_)
        .copy_from_bytes(bytes_of(from_hex(tensor[1].get<std::string>())));
  }

  bool run_reduction() {
    const ProcessGroup world = self_.world();
    if (call_ == "all_reduce") {
      world.all_reduce((outputs_ = inputs_)[0], op_);
    } else if (call_ == "all_reduce_coalesced") {
      world.all_reduce_coalesced(outputs_ = inputs_, op_);
    } else if (call_ == "reduce") {
      world.reduce((outputs_ = inputs_)[0], root_, op_);
    } else if (call_ == "reduce_scatter") {
      world.reduce_scatter(outputs_[0], inputs_, op_);
    } else if (call_ == "reduce_scatter_tensor") {
      world.reduce_scatter(outputs_[0], inputs_[0], op_);
    } else {
      return false;
    }
    return true;
  }

  bool run_gathering() {
    const ProcessGroup world = self_.world();
    if (call_ == "all_gather") {
      world.all_gather(outputs_, inputs_[0]);
    } else if (call_ == "all_gather_into_tensor") {
      world.all_gather(outputs_[0], inputs_[0]);
    } else if (call_ == "gather") {
      world.gather(outputs_, inputs_[0], root_);
    } else if (call_ == "all_gather_coalesced") {
      Tensors joined;
      for (const Tensor& input : inputs_)
        joined.push_back(self_.zeros({world.size(), input.numel()}, dtype_));
      world.all_gather_coalesced(joined, inputs_);
      // Gloo lists them by source rank, and then by tensor.
      for (std::size_t index = 0; index < outputs_.size(); ++index) {
        const auto source = static_cast<std::int64_t>(index / inputs_.size());
        outputs_[index].copy_from(joined[index % inputs_.size()].narrow(source, 1));
      }
    } else {
      return false;
    }
    return true;
  }

  void run_exchange() {
    const ProcessGroup world = self_.world();
    const int next = (world.rank() + 1) % world.size();
    const int previous = (world.rank() + world.size() - 1) % world.size();
    if (call_ == "broadcast") {
      world.broadcast((inputs_.empty() ? outputs_ : outputs_ = inputs_)[0], root_);
    } else if (call_ == "scatter") {
      world.scatter(outputs_[0], inputs_, root_);
    } else if (call_ == "all_to_all") {
      world.all_to_all(outputs_, inputs_);
    } else if (call_ == "all_to_all_single" && recorded_.contains("splits")) {
      ProcessGroup::Splits incoming;
      for (const json& row : recorded_["splits"]) incoming.push_back(row[rank_]);
      world.all_to_all(outputs_[0], inputs_[0], incoming, recorded_["splits"][rank_]);
    } else if (call_ == "all_to_all_single") {
      world.all_to_all(outputs_[0], inputs_[0]);
    } else if (call_ == "send_recv") {
      if (rank_ == 0) world.send(inputs_[0], next);
      world.recv(outputs_[0], previous);
      if (rank_ != 0) world.send(inputs_[0], next);
    } else {
      ASSERT_EQ(call_, "batch_isend_irecv");
      world.batch([&] {
        world.send(inputs_[0], next);
        world.recv(outputs_[0], previous);
      });
    }
  }

  void compare(const Tensor& actual, const Tensor& expected) const {
    EXPECT_EQ(actual.shape(), expected.shape()) << recorded_;
    if (dtype_ == DType::boolean && recorded_.value("op", "") == "SUM") {
      EXPECT_EQ(actual.to_vector<bool>(), expected.to_vector<bool>()) << recorded_;
    } else if (op_ == ReduceOp::avg && self_.size() == 3) {
      compare_averages(actual.to_vector<double>(), expected.to_vector<double>());
    } else {
      EXPECT_EQ(to_hex(actual.to_bytes()), to_hex(expected.to_bytes())) << recorded_;
    }
  }

  /// Gloo divides the exact sum. NCCL scales by a rounded third, and rounds at three hops, each by
  /// at most half a unit in the last place of the largest input, which is 64.
  void compare_averages(const std::vector<double>& actual,
                        const std::vector<double>& expected) const {
    const std::map<DType, int> precision{
        {DType::bfloat16, 8}, {DType::float16, 11}, {DType::float32, 24}, {DType::float64, 53}};
    const double tolerance = 4 * std::ldexp(64.0 / 3, -precision.at(dtype_));
    for (std::size_t index = 0; index < expected.size(); ++index) {
      EXPECT_NEAR(actual.at(index), expected[index], tolerance) << recorded_;
    }
  }

  Rank& self_;
  const json& recorded_;
  std::string call_;
  DType dtype_;
  ReduceOp op_;
  int root_;
  std::size_t rank_;
  Tensors inputs_;
  Tensors outputs_;
  Tensors expected_;
};

class GlooVectors : public Sweep {};

RANK_TEST_P(GlooVectors, EveryCaseThatNcclAcceptsGivesGloosResult, GetParam().without("overflow")) {
  if (self.size() > 4) GTEST_SKIP() << "the vectors are for 1 to 4 ranks";
  int cases = 0;
  for (const json& recorded : vectors("collectives")["cases"]) {
    if (recorded["world"] != self.size() || !is_supported(recorded)) continue;
    GlooCase(self, recorded).run_and_compare();
    ++cases;
  }
  EXPECT_GT(cases, 50);
}

INSTANTIATE_TEST_SUITE_P(, GlooVectors,
                         ::testing::Values(World{1, Algorithm::ring}, World{1, Algorithm::tree},
                                           World{2, Algorithm::ring}, World{2, Algorithm::tree},
                                           World{3, Algorithm::ring}, World{3, Algorithm::tree, 1},
                                           World{4, Algorithm::ring}, World{4, Algorithm::tree, 2},
                                           World{4}),
                         ::testing::PrintToStringParamName());

TEST(GlooVectorCoverage, OnlyComplexNumbersAreLeftOutOfWhatPyTorchRunsOnNccl) {
  int left_out = 0;
  for (const json& recorded : vectors("collectives")["cases"]) {
    if (recorded.contains("gloo_only") || is_supported(recorded)) continue;
    EXPECT_TRUE(recorded["dtype"].get<std::string>().starts_with("complex")) << recorded;
    ++left_out;
  }
  EXPECT_EQ(left_out, 40);
}

}  // namespace
}  // namespace ranksim::tests
