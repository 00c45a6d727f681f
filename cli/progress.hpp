#pragma once

#include <optional>

#include "harness/conduct.hpp"
#include "harness/search/status_line.hpp"

namespace ranksim::cli {

/// Shows on a terminal how far a long run has come. A short one shows nothing.
class Progress final : public harness::Watcher {
 public:
  void watch(const detail::Event& event, std::uint64_t number,
             const harness::Ledger& ledger) override;
  void wipe() { line_.reset(); }

 private:
  std::optional<harness::StatusLine> line_;
  int ranks_ended_ = 0;
};

}  // namespace ranksim::cli
