#pragma once

#include <ranksim/dtype.hpp>
#include <ranksim/options.hpp>
#include <ranksim/reduce_op.hpp>

namespace ranksim::cli {

/// Inputs are drawn evenly from `low` to `high`.
struct Values {
  friend bool operator==(const Values&, const Values&) = default;

  double low;
  double high;
};

/// One all_reduce on the emulator.
struct Trial {
  DType dtype;
  Algorithm algorithm;
  int ranks;
  Values values;
  ReduceOp op;
  Numerics numerics;
  int ranks_per_host;
  std::int64_t elements;
  std::uint64_t seed;
};

/// Errors are against the exact result of the inputs before their cast to the dtype, as a share of
/// the root mean square of those results. Elements that overflowed are left out of them.
struct Outcome {
  double cast_error = 0;  ///< The part that an exact reduction of the cast inputs would have too.
  double rms_error = 0;
  double max_error = 0;
  // Shares of the elements.
  double overflowed = 0;
  double flushed_to_zero = 0;
  // The element with the largest error, or the first that overflowed.
  double worst_result = 0;
  double worst_exact = 0;
};

Outcome measure(const Trial& trial);

/// The largest value that every rank can hold without the exact total leaving the dtype's range.
double max_per_rank(const Trial& trial);

}  // namespace ranksim::cli
