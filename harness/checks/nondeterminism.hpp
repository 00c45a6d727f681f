#pragma once

#include "core/model/event_sink.hpp"
#include "harness/checks/check.hpp"
#include "harness/state/digest.hpp"

namespace ranksim::harness {

/// A first run's digest as it went: after each of its first million events, and after every so many
/// from there on. Unlike a report's, it takes in the data that the program gives to its calls.
class Trail final : public detail::EventSink {
 public:
  struct Step {
    std::uint64_t digest;
    Duration time;
    int rank;
    std::uint8_t kind;
  };

  void observe(const detail::Event& event) override;

  std::uint64_t events() const { return events_; }
  std::uint64_t stride() const { return stride_; }
  /// After that many events, if it is known.
  std::optional<std::uint64_t> digest_after(std::uint64_t events) const;
  /// The last of that many events. Null if it was not kept.
  const Step* step(std::uint64_t events) const {
    return events <= steps_.size() ? &steps_[events - 1] : nullptr;
  }

 private:
  Digest digest_;
  std::uint64_t last_ = 0;
  std::vector<Step> steps_;
  std::vector<std::uint64_t> marks_;
  std::uint64_t stride_ = 1;
  std::uint64_t events_ = 0;
};

/// For a second run, over all of its attempts. `first_run` must outlive it.
std::unique_ptr<Check> make_nondeterminism_check(const Trail& first_run);

}  // namespace ranksim::harness
