#include <fmt/core.h>

#include "core/model/remark.hpp"
#include "core/support/text.hpp"
#include "harness/checks/table.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `shared_gpu`: ranks of one group are on one GPU, which NCCL refuses. Which of them is on the
/// wrong one cannot be told, so there is no culprit. Also the CPU tensors that NCCL was given by a
/// job that has turned out to use GPUs.
class SharedGpuCheck final : public Check {
 public:
  EventKinds interests() const override { return {}; }

  void hear(const Remark& remark, std::uint64_t order, const JobState& job) override {
    uses_gpus_ |= remark.as<GpuUsed>() != nullptr;
    if (const auto* excused = remark.as<CpuTensorExcused>()) {
      if (excused_.empty()) excused_order_ = order;
      if (!excused_.contains(remark.rank))
        excused_[remark.rank] = job.site(remark.rank, excused->site, "");
    }
    const auto* shared = remark.as<GpuShared>();
    if (shared == nullptr) return;
    if (users_.empty()) {
      first_ = *shared;
      order_ = order;
      group_name_ = job.group_name(shared->group);
    }
    if (shared->group != first_.group || shared->other_rank != first_.other_rank) return;
    const std::string note = fmt::format("passed a tensor on GPU {}", shared->gpu);
    users_.try_emplace(remark.rank, job.site(remark.rank, shared->site, note));
    users_.try_emplace(shared->other_rank, job.site(shared->other_rank, shared->other_site, note));
  }

  void conclude(const JobState& job, std::vector<Verdict>& verdicts) override {
    if (uses_gpus_ && !excused_.empty()) verdicts.push_back(verdict_on_cpu_tensors());
    if (!uses_gpus_ || users_.empty()) return;
    Finding finding{.kind = "shared_gpu"};
    for (const auto& [rank, site] : users_) finding.sites.push_back(site);
    const std::vector<int> ranks = ranks_of(finding.sites);
    finding.message = fmt::format(
        "{} of {} are on GPU {} of host {}, but NCCL needs a GPU for each", format_ranks(ranks),
        group_name_, first_.gpu, ranks.front() / job.options().cluster.ranks_per_host);
    verdicts.push_back({std::move(finding), Verdict::Role::cause_of_stall, order_});
  }

 private:
  Verdict verdict_on_cpu_tensors() const {
    Finding finding{.kind = "usage",
                    .help = "move the tensor to this rank's GPU, or use a gloo group"};
    for (const auto& [rank, site] : excused_) finding.sites.push_back(site);
    finding.culprits = ranks_of(finding.sites);
    finding.message = fmt::format("{} gave nccl a CPU tensor, in a job that uses GPUs",
                                  format_ranks(finding.culprits));
    return {std::move(finding), Verdict::Role::independent, excused_order_};
  }

  bool uses_gpus_ = false;
  std::map<int, FindingSite> excused_;
  std::uint64_t excused_order_ = 0;
  GpuShared first_{};
  std::uint64_t order_ = 0;
  std::string group_name_;
  std::map<int, FindingSite> users_;
};

}  // namespace

std::unique_ptr<Check> make_shared_gpu_check(const Options&) {
  return std::make_unique<SharedGpuCheck>();
}

}  // namespace ranksim::harness
