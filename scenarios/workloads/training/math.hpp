#pragma once

#include <cstdint>
#include <ranksim/ranksim.hpp>
#include <vector>

// The local arithmetic of the training workloads, on the host. Each function computes in float64,
// and returns a new tensor in the dtype of its first argument, as a framework's operator would.
// A 1-D tensor counts as one row. They use only + - * /, so every machine gets the same bits.
namespace ranksim::scenarios {

using Indices = std::vector<std::int64_t>;

/// `values`, in row-major order, rounded to the dtype.
Tensor tensor_of(const std::vector<double>& values, Shape shape, DType dtype);

/// a b, a^T b and a b^T.
Tensor times(const Tensor& a, const Tensor& b);
Tensor transposed_times(const Tensor& a, const Tensor& b);
Tensor times_transposed(const Tensor& a, const Tensor& b);

// Element by element. `b` may be one row, or one column, which then repeats.
Tensor plus(const Tensor& a, const Tensor& b);
Tensor minus(const Tensor& a, const Tensor& b);
Tensor product(const Tensor& a, const Tensor& b);
Tensor quotient(const Tensor& a, const Tensor& b);

/// One value for each column, in 1-D.
Tensor sum_of_rows(const Tensor& a);
/// A column of one value for each row.
Tensor sum_of_columns(const Tensor& a);
double sum_of_squares(const Tensor& a);

/// x / (1 + |x|), and the gradient of its input.
Tensor softsign(const Tensor& x);
Tensor softsign_backward(const Tensor& x, const Tensor& gradient);

Tensor take_rows(const Tensor& a, const Indices& rows);
/// For each row, the column of its largest value.
Indices best_columns(const Tensor& a);

}  // namespace ranksim::scenarios
