#pragma once

#include <memory>
#include <vector>

#include "harness/checks/check.hpp"
#include "harness/digest.hpp"

namespace ranksim::harness {

/// Turns a run's events into its Report.
class Judge final : public detail::EventSink {
 public:
  /// `options` must outlive it.
  explicit Judge(const Options& options);

  void observe(const detail::Event& event) override;
  /// Fills in all but the backend and the seed.
  Report conclude() &&;

 private:
  const Options* options_;
  Report report_;
  Digest digest_;
  Ledger ledger_;
  std::vector<std::unique_ptr<Check>> checks_;
};

}  // namespace ranksim::harness
