// What ranksim costs on a GPU: its all_reduce beside NCCL's own, and each pass of mean_var beside a
// copy. Usage: gpu_overhead [RANKS [MIB [--non-blocking]]]
//
// The bare communicator blocks, as in nccl-tests, unless told otherwise.
#include <fmt/core.h>

#include <algorithm>
#include <ranksim/ranksim.hpp>

#include "core/context/rank_context.hpp"
#include "core/kernels/kernel.hpp"
#include "core/support/text.hpp"
#include "real/gpu/libraries.hpp"
#include "training/block.hpp"

namespace {

using namespace ranksim;
using namespace ranksim::detail;

constexpr int iterations = 20;

std::string_view verdict(bool is_met) { return is_met ? "meets" : "MISSES"; }

/// In microseconds for one of `iterations`: the best of a few tries, after one to warm up.
double time_of(Rank& self, const std::function<void()>& all_iterations) {
  std::vector<double> times;
  for (int turn = 0; turn < 4; ++turn) {
    self.world().barrier();
    self.synchronize();
    const Duration start = self.now();
    all_iterations();
    times.push_back(std::chrono::duration<double, std::micro>(self.now() - start).count());
  }
  return *std::min_element(times.begin() + 1, times.end()) / iterations;
}

class BareNccl {
 public:
  BareNccl(Rank& self, bool blocks) : stream_(static_cast<CUstream>(self.stream())) {
    ncclUniqueId id{};
    if (self.rank() == 0) {
      nccl_.check(nccl_.ncclGetUniqueId(&id), "making an id");
      self.store().set("id", {id.internal, sizeof id.internal});
    }
    self.store().get("id").copy(id.internal, sizeof id.internal);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocks ? 1 : 0;
    const ncclResult_t result =
        nccl_.ncclCommInitRankConfig(&comm_, self.size(), id, self.rank(), &config);
    settle(result);
    cuda_.check(cuda_.cuEventCreate(&done_, CU_EVENT_DISABLE_TIMING), "making an event");
  }

  void all_reduce(float* values, std::size_t count) const {
    for (int turn = 0; turn < iterations; ++turn)
      settle(nccl_.ncclAllReduce(values, values, count, ncclFloat32, ncclSum, comm_, stream_));
    cuda_.check(cuda_.cuEventRecord(done_, stream_), "recording an event");
    CUresult progress = CUDA_ERROR_NOT_READY;
    while (progress == CUDA_ERROR_NOT_READY) progress = cuda_.cuEventQuery(done_);
    cuda_.check(progress, "waiting for NCCL");
  }

 private:
  void settle(ncclResult_t state) const {
    while (state == ncclInProgress) nccl_.ncclCommGetAsyncError(comm_, &state);
    nccl_.check(state, "in the bare calls");
  }

  real::CudaLibrary cuda_ = real::CudaLibrary::load();
  real::NcclLibrary nccl_ = real::NcclLibrary::load();
  CUstream stream_;
  CUevent done_ = nullptr;
  ncclComm_t comm_ = nullptr;
};

void compare_all_reduce(Rank& self, std::int64_t mebibytes_max, bool blocks) {
  const BareNccl bare(self, blocks);
  for (std::int64_t mebibytes = 1; mebibytes <= mebibytes_max; mebibytes *= 4) {
    const Tensor values = self.zeros({mebibytes << 18U});
    const double theirs = time_of(self, [&] {
      bare.all_reduce(values.data<float>(), static_cast<std::size_t>(values.numel()));
    });
    const double ours = time_of(self, [&] {
      std::vector<Work> calls(iterations);
      for (Work& call : calls) call = self.world().all_reduce_async(values);
      calls.back().wait();
    });
    if (self.rank() != 0) continue;
    fmt::print("all_reduce of {:>4} MiB: {:9.1f} us, bare {:9.1f} us, ratio {:.3f} ({} 1.05)\n",
               mebibytes, ours, theirs, ours / theirs, verdict(ours / theirs <= 1.05));
  }
}

void compare_passes(Rank& self, std::int64_t mebibytes, DType dtype, std::int64_t features) {
  const Device& device = *RankContext::current()->job().device;
  const Box box{1, (mebibytes << 20U) / size_of(dtype) / features, features};
  const Tensor samples = self.zeros({volume(box)}, dtype);
  const Tensor other = samples.clone();
  const Tensor sums = self.zeros({3 * features}, DType::float64);
  const auto row = [&](int index) { return operand_of(sums, {1, 1, features}, index * features); };
  const auto time_of_each = [&](const std::function<void()>& pass) {
    return time_of(self, [&] {
      for (int turn = 0; turn < iterations; ++turn) pass();
      self.synchronize();
    });
  };
  const Operand input = operand_of(samples, box);
  const double copy = time_of_each([&] { other.copy_from(samples); });
  const double first =
      time_of_each([&] { device.sum({formula::Identity{}, box, {input}, {row(0)}}, 1); });
  const double second = time_of_each(
      [&] { device.sum({formula::ShiftedPowers{}, box, {input, row(0)}, {row(1), row(2)}}, 1); });
  // A copy moves twice the bytes that a pass reads.
  fmt::print(
      "mean_var of {:>8} with {:>4} features: {:3.0f}% and {:3.0f}% of a copy's {:.0f} GB/s "
      "({} 70%)\n",
      name_of(dtype), features, 50 * copy / first, 50 * copy / second,
      2 * static_cast<double>(samples.nbytes()) / copy / 1e3,
      verdict(50 * copy / std::max(first, second) >= 70));
}

bool passes(int ranks, const std::function<void(Rank&)>& program) {
  const Report report = run({.ranks = ranks, .backend = Backend::nccl, .share_gpu = true}, program);
  if (!report.passed()) fmt::print(stderr, "{}", report.to_text());
  return report.passed();
}

}  // namespace

int main(int argc, char** argv) try {
  const int ranks = argc > 1 ? parse_whole<int>(argv[1]).value_or(0) : 2;
  const int mebibytes = argc > 2 ? parse_whole<int>(argv[2]).value_or(0) : 1024;
  const bool blocks = argc <= 3;
  if (ranks < 1 || mebibytes < 1 || argc > 4 ||
      (!blocks && std::string_view(argv[3]) != "--non-blocking"))
    throw UsageError("usage: gpu_overhead [RANKS [MIB [--non-blocking]]]");
  const auto all_passes = [&](Rank& self) {
    for (const DType dtype : {DType::float32, DType::float16}) {
      for (const std::int64_t features : {1, 1024})
        compare_passes(self, mebibytes, dtype, features);
    }
  };
  return passes(ranks, [&](Rank& self) { compare_all_reduce(self, mebibytes, blocks); }) &&
                 passes(1, all_passes)
             ? 0
             : 1;
} catch (const Error& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 3;
}
