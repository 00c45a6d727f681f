#pragma once

#include <optional>

#include "harness/checks/check.hpp"
#include "harness/checks/numerics/exact_reduction.hpp"

namespace ranksim::harness {

/// The frame of a check that sees all inputs of a sum, product or average, and then its results.
/// Its findings have no culprit, and there is one for each line.
class ReductionCheck : public Check {
 public:
  EventKinds interests() const final {
    return event_kinds<detail::DataTaken, detail::DataDelivered>();
  }
  void observe(const Moment& moment) final;
  void conclude(const JobState& job, std::vector<Verdict>& verdicts) final;

 protected:
  struct Reduction {
    using Terms = std::tuple<detail::CallKind, DType, ReduceOp::Kind, std::int64_t>;

    int inputs = 0;
    std::optional<ExactReduction> exact;
    /// For floats: the largest input, and the most that the exact result can be. For integers,
    /// `bound` is the most that `exact` leaves out.
    double largest_input = 0;
    long double bound = 0;
    /// Of the first call's arguments. Calls that differ are another check's business.
    Terms terms{};
    bool is_void = false;
  };

  /// One rank's results, which are elements `first` to `first + count` of the reduction.
  struct Results {
    bool is_by_ring() const;
    /// "the float16 sum over 4 ranks, by Ring".
    std::string describe() const;

    const detail::Call& call;
    GroupId group;
    const JobState& job;
    std::int64_t first;
    std::int64_t count;
  };

  virtual bool concerns(const detail::Call& call) const = 0;
  /// `reduction.inputs` is 0 for the first.
  virtual void add(Reduction& reduction, const detail::Call& call, const Moment& moment) = 0;
  /// It needs a kind and a message.
  virtual std::optional<Verdict> judge(const Reduction& reduction, const Results& results) = 0;

 private:
  bool applies_to(const detail::Call& call) const;
  // Each is false once there is no more to find in the pairing.
  bool note_start(const Moment& moment, const detail::Call& call);
  bool note_finish(const Moment& moment, const detail::Call& call);

  std::map<std::pair<std::string, int>, Verdict> first_by_line_;
};

}  // namespace ranksim::harness
