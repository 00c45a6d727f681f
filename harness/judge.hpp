#pragma once

#include <memory>
#include <vector>

#include "harness/checks/check.hpp"
#include "harness/digest.hpp"

namespace ranksim::harness {

/// Turns a run's events into its Report.
class Judge final : public detail::EventSink {
 public:
  /// `options` must outlive it. `overall`, which may be null, is a check that spans all attempts.
  Judge(const Options& options, std::unique_ptr<Check> overall);

  void observe(const detail::Event& event) override;
  /// Fills in all but the backend and the seed.
  Report conclude() &&;

 private:
  void keep_output_or_log(const detail::Event& event);
  std::vector<Verdict> conclude_attempt();
  void restart();
  /// Leaves out what an earlier attempt has found too.
  void keep(std::vector<Verdict> verdicts);

  const Options* options_;
  Report report_;
  Digest digest_;
  Ledger ledger_;
  std::vector<std::unique_ptr<Check>> checks_;
  std::unique_ptr<Check> overall_;
  std::vector<Verdict> verdicts_;
};

}  // namespace ranksim::harness
