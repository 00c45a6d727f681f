#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/model/call.hpp"

namespace ranksim::harness {

/// The arguments of a call that the ranks which pair in it must agree on. A new one also
/// belongs in `CallPattern`.
struct CallTerms {
  enum class Respect {
    collective,
    dtype,
    device,
    members,
    count,
    tensor_sizes,
    op,
    root,
    batching,
    tuning,
    tensors
  };

  explicit CallTerms(const detail::Call& call);
  friend auto operator<=>(const CallTerms&, const CallTerms&) = default;

  /// The first in which they differ.
  Respect difference_from(const CallTerms& other) const;
  /// This call's side of that difference: "bfloat16".
  std::string describe(Respect difference) const;
  static std::string_view noun_for(Respect difference);

  detail::CallKind kind;  ///< A receive counts as the send that it pairs with.
  DType dtype;
  bool meta;
  /// Of the tensor, or of every block if those are all of one size; else `list` has them.
  std::int64_t count = 0;
  ReduceOp::Kind op;
  int root;
  /// The sizes of uneven blocks, or the members of a new group.
  std::vector<std::int64_t> list;
  /// The sizes of a coalesced call's tensors.
  std::vector<std::int64_t> parts;
  /// NCCL plans the collectives of a batch together.
  int fused;
  /// NCCL's variables, from which each rank plans the call by itself.
  std::string variables;
  std::string of_block;
};

}  // namespace ranksim::harness
