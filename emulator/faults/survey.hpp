#pragma once

#include "emulator/faults/injector.hpp"

namespace ranksim::emulator {

/// Watches a run without faults, and then picks the random ones at moments that the run is known
/// to reach. It keeps a fixed number of samples, however long the run.
class Survey final : public detail::FaultHooks {
 public:
  Survey(const Options& options, std::uint64_t seed, const Scheduler& scheduler);

  /// `Options::faults`, with its picks in the place of each random one.
  std::vector<PlannedFault> plan();

  bool before_call(int rank, detail::CallOrdinal ordinal) override;
  void before_data(int rank, const detail::Call& call) override;
  detail::Tampering on_send(const detail::Outgoing& transfer) override;
  void in_call(int, detail::CallOrdinal) override {}
  double slowdown(int) const override { return 1; }

 private:
  /// A call of `rank`'s, in which it may have sent to `peer`.
  struct Chance {
    int rank;
    int peer;
    detail::CallOrdinal ordinal;
    Duration time;
  };

  /// A uniform sample of the chances of one sort.
  struct Reservoir {
    std::vector<Chance> chances;
    std::uint64_t offered = 0;
  };

  /// Kinds, and their weights.
  using Mix = std::vector<std::pair<Fault::Kind, std::uint64_t>>;

  void offer(Reservoir& reservoir, int rank, int peer, detail::CallOrdinal ordinal);
  Mix mix_for(const Fault::Terms& request);
  Fault::Kind pick_kind(const Mix& mix);
  Chance pick_chance(Fault::Kind kind);
  Fault aim(Fault::Kind kind, const Chance& chance, Site site);
  Fault pick(const Fault::Terms& request, const Mix& mix);

  const Options* options_;
  const Scheduler* scheduler_;
  Random random_;
  bool has_own_mix_;
  Reservoir calls_;
  Reservoir float_calls_;
  Reservoir sends_;
  Reservoir tensor_sends_;
};

}  // namespace ranksim::emulator
