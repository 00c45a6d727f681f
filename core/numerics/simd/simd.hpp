#pragma once

#include <cstddef>
#include <cstdint>
#include <ranksim/dtype.hpp>
#include <ranksim/reduce_op.hpp>

// The loops of ../arithmetic.hpp and ../cast.hpp, in the widest vectors that this processor has,
// and with the same bits. Each returns how many of the first elements it has done, which may be
// none. The rest are for the scalar form. `out` may be an operand.
namespace ranksim::detail::simd {

/// `add`, `multiply` or `extreme`, as `kind` says.
std::int64_t merge(DType dtype, ReduceOp::Kind kind, std::byte* out, const std::byte* left,
                   const std::byte* right, std::int64_t count);

/// `multiply_add` by `scale_factor(factor)`, or `multiply` if `partial` is null.
std::int64_t scale(DType dtype, double factor, std::byte* out, const std::byte* input,
                   const std::byte* partial, std::int64_t count);

/// Adds that many float32s of each input, from the element `first` on, as doubles, and rounds once.
std::int64_t sum_as_doubles(float* out, const std::byte* const* inputs, std::size_t input_count,
                            std::int64_t first, std::int64_t count);

std::int64_t cast(const std::byte* source, DType from, std::byte* target, DType to,
                  std::int64_t count);

/// The largest of all the floats' codes without their signs, which leaves nothing to do.
std::uint64_t largest_code(const std::byte* floats, std::int64_t element_bytes, std::int64_t count);

}  // namespace ranksim::detail::simd
