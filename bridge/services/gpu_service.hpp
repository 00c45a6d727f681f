#pragma once

#include <map>
#include <tuple>

#include "bridge/services/group_service.hpp"
#include "bridge/services/made_up_calls.hpp"

namespace ranksim::bridge {

/// Who is on each virtual GPU. A GPU is named by its host, and its place in that.
struct GpuUsage {
  using Gpu = std::pair<int, int>;
  struct User {
    int rank;
    Site site;
  };

  /// By rank.
  std::map<Gpu, std::map<int, std::int64_t>> bytes;
  std::map<std::pair<detail::GroupId, Gpu>, User> first_users;
  MadeUpCalls made_up_calls;
};

/// Enters a rank's use of GPUs into the job's, from what each of its requests tells.
class GpuService {
 public:
  GpuService(detail::RankContext& context, GpuUsage& usage) : context_(&context), usage_(&usage) {}
  GpuService(const GpuService&) = delete;
  GpuService& operator=(const GpuService&) = delete;
  ~GpuService();

  void note_memory(const Request& request);
  /// Answers what the other ranks hold on the request's GPUs.
  void tell_of_others(const Request& request, Message& reply) const;
  /// For a call. Throws as NCCL fails, if another member of its group is on its GPU.
  void place_call(const Request& request, const ProcessGroup& on);
  MadeUpCalls& made_up_calls() const { return usage_->made_up_calls; }

 private:
  GpuUsage::Gpu gpu_at(int slot) const;

  detail::RankContext* context_;
  GpuUsage* usage_;
  std::int64_t peak_ = 0;
  bool has_used_one_ = false;
};

}  // namespace ranksim::bridge
