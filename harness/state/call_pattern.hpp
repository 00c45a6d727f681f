#pragma once

#include <memory>
#include <optional>

#include "core/model/call.hpp"

namespace ranksim::harness {

/// All that any check compares among the calls of a pairing, for a plain collective: one that is
/// blocking, and whose blocks have one size and no labels. Calls that fit one pattern are alike.
class CallPattern {
 public:
  /// Nothing if the call is not plain.
  static std::optional<CallPattern> of(const detail::Call& call);
  bool fits(const detail::Call& call) const;

 private:
  explicit CallPattern(const detail::Call& call);

  detail::CallKind kind_;
  DType dtype_;
  ReduceOp op_;
  bool meta_;
  int root_;
  std::size_t inputs_;
  std::size_t outputs_;
  std::int64_t count_;
  Site site_;
  const char* made_by_;
  std::string block_terms_;
  std::shared_ptr<const detail::PlanSummary> plan_;
};

}  // namespace ranksim::harness
