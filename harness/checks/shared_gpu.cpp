#include <fmt/core.h>

#include "core/events/remark.hpp"
#include "core/support/text.hpp"
#include "harness/checks/makers.hpp"

namespace ranksim::harness {
namespace {

using namespace detail;

/// `shared_gpu`: ranks of one group are on one GPU, which NCCL refuses. Which of them is on the
/// wrong one cannot be told, so there is no culprit.
class SharedGpuCheck final : public Check {
 public:
  EventKinds interests() const override { return {}; }
  void observe(const Moment&) override {}

  void hear(const Remark& remark, std::uint64_t order, const Ledger& ledger) override {
    const auto* shared = remark.as<GpuShared>();
    if (shared == nullptr) return;
    if (users_.empty()) {
      first_ = *shared;
      order_ = order;
      group_name_ = ledger.group_name(shared->group);
    }
    if (shared->group != first_.group || shared->other_rank != first_.other_rank) return;
    const std::string note = fmt::format("passed a tensor on GPU {}", shared->gpu);
    users_.try_emplace(remark.rank, ledger.site(remark.rank, shared->site, note));
    users_.try_emplace(shared->other_rank,
                       ledger.site(shared->other_rank, shared->other_site, note));
  }

  void conclude(const Ledger& ledger, std::vector<Verdict>& verdicts) override {
    if (users_.empty()) return;
    Finding finding{.kind = "shared_gpu"};
    std::vector<int> ranks;
    for (const auto& [rank, site] : users_) {
      ranks.push_back(rank);
      finding.sites.push_back(site);
    }
    finding.message = fmt::format(
        "{} of {} are on GPU {} of host {}, but NCCL needs a GPU for each", format_ranks(ranks),
        group_name_, first_.gpu, ranks.front() / ledger.options().cluster.ranks_per_host);
    verdicts.push_back({std::move(finding), Verdict::Role::cause_of_stall, order_});
  }

 private:
  GpuShared first_{};
  std::uint64_t order_ = 0;
  std::string group_name_;
  std::map<int, FindingSite> users_;
};

}  // namespace

std::unique_ptr<Check> make_shared_gpu_check() { return std::make_unique<SharedGpuCheck>(); }

}  // namespace ranksim::harness
