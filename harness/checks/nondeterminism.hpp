#pragma once

#include "harness/checks/check.hpp"
#include "harness/digest.hpp"

namespace ranksim::harness {

/// A first run's digest as it went: after each event, or after every so many in a long run.
class Trail final : public detail::EventSink {
 public:
  void observe(const detail::Event& event) override;

  std::uint64_t events() const { return events_; }
  std::uint64_t stride() const { return stride_; }
  /// After that many events, if it is known.
  std::optional<std::uint64_t> digest_after(std::uint64_t events) const;

 private:
  Digest digest_;
  std::uint64_t last_ = 0;
  std::vector<std::uint64_t> marks_;
  std::uint64_t stride_ = 1;
  std::uint64_t events_ = 0;
};

/// For a second run, over all of its attempts. `first_run` must outlive it.
std::unique_ptr<Check> make_nondeterminism_check(const Trail& first_run);

}  // namespace ranksim::harness
